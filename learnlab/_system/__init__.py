"""Files, memory, signals, caches and devices: what any program needs of its machine."""
