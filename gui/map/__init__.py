"""The map: a canvas, the layers drawn on it, and the tools that act on it."""
