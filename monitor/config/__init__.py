"""What operators write in YAML, as frozen settings."""
