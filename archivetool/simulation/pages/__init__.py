"""A simulator of written and printed pages, their degradation and their capture."""
