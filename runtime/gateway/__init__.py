"""The gateway: sources in, through the log and the engine, to viewers and brokers."""
