"""Three replicas on real Kafka and PostgreSQL, under a seeded schedule of faults."""
