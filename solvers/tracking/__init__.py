"""Positions of moving nodes, from one epoch to the next."""
