"""Mathematics that needs no run: flows, rates, and constructions of networks. It computes in NumPy."""
