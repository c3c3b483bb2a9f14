"""Finds the runs of one paper stock in bound volumes, from the laid lines in their sidecars."""
