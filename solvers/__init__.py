"""Arrays in, frozen results out. No I/O, clock or threads."""
