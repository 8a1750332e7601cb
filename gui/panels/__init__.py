"""The panels docked around the map."""
