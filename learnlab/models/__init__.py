"""Models, as Flax NNX modules."""
