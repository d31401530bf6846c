"""Programs saved by `torch.export`."""
