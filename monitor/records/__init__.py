"""From a record's bytes to a batch of samples."""
