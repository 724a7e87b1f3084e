"""What lets a step on a linear model cost its rows' entries, and not the number of features."""
