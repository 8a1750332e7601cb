"""Fields from sparse sensors, and where to put the sensors."""
