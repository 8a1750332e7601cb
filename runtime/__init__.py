"""The site file, engine, gateway, log, replay, link, outputs and simulator."""
