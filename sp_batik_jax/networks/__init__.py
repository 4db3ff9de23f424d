"""The generator and the discriminators, as Flax modules with plain fields."""
