"""Progress and closing tables."""
