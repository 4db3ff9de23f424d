"""PyTorch: the twin, verification, import and export."""
