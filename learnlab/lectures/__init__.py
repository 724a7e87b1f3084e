"""What only the lectures need. Options name these classes, and no other package imports them."""
