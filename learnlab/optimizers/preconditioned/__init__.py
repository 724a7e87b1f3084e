"""Methods that rescale the gradient, by coordinate or by matrix."""
