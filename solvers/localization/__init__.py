"""Positions from ranges and signal strengths."""
