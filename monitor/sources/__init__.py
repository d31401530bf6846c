"""Where records come from: a Kafka topic, a watched directory, or files named to a command."""
