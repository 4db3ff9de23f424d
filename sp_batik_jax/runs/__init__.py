"""What training stores, and opening it again: the run folder, the model file, and a generator ready to draw."""
