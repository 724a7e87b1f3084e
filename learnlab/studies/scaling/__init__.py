"""`learnlab scale`: a comparison up a ladder of growing models."""
