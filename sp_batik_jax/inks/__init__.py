"""A flat tile: its inks and their fields, found in a picture, rendered at any size and traced as curves."""
