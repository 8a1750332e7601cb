"""The WebSocket between a gateway or a replay and its viewers. It imports no NumPy."""
