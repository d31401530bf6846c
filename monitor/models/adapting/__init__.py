"""Making derived models: checkpoints that differ from their parent in a few tensors."""
