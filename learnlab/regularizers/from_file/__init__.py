"""`regularizer=FILE.py`."""
