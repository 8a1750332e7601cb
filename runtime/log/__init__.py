"""The log: a folder of numbered MCAP segments that hold every input of the engine."""
