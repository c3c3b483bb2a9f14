"""Compute the ink mask."""
