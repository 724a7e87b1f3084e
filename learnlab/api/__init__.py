"""What the commands do, as Python functions. Refused input raises `learnlab.Refusal`."""
