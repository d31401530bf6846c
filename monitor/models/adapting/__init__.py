"""Making derived models: checkpoints that differ from their parent in some tensors."""
