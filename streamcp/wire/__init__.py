"""The formats of what travels over Kafka."""
