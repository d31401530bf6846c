"""What health is judged from: the running replicas, and reads for all streams at once."""
