"""Results for other programs, published over MQTT."""
