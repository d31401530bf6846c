"""A Kafka topic: reading it in a group, reading it again, and sending to it."""
