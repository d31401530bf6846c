"""Connecting to Kafka, for consumers and producers alike."""
