"""The MQTT connection, topics, event publisher and Home Assistant discovery."""
