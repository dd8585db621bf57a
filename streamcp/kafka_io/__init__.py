"""Everything that talks to kafka-python."""
