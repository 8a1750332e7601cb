"""One decoder for each wire format."""
