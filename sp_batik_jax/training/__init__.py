"""From a config to a run: the parts of the GAN, the loop round its step, checkpoints and monitoring."""
