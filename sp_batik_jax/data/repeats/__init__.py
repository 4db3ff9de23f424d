"""Finding the repeat in a scan, export or photo, and cutting it out as a training patch."""
