"""From scans, exports and photos to a training set, and a report on a set that exists."""
