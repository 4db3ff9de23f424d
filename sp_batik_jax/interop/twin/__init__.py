"""The networks and the step a second time, in PyTorch: the check on the JAX code, and the benchmark's peer.

It shares no arithmetic with the JAX code. Tensors are (batch, channel, h, w), and state dicts have the names of
FastGAN's release.
"""
