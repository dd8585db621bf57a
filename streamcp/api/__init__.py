"""The engine from Python, with no Kafka. Import these names from `streamcp` itself."""
