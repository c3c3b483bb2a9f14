"""Simulate layered drawings under a hyperspectral camera."""
