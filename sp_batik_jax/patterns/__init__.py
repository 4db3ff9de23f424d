"""From a trained generator to tiles, repeats, separations and vectors."""
