"""From configs to run folders, and from run folders back into Python."""
