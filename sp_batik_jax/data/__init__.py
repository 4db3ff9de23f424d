"""Loading a set of images from any source."""
