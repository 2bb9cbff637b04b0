"""Recording for PyTorch/XLA. These modules import torch only when they are called."""
