"""Readings, the transports and decoders that yield them, and file readers."""
