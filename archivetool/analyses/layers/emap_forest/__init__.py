"""Implement the published method: hyper-hue, attribute profiles and a random forest."""
