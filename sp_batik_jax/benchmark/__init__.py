"""Timing the step, sampling and evaluation, beside the PyTorch twin."""
