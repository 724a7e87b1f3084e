"""What `monitor=` measures at each evaluation."""
