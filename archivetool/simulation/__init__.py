"""Simulators of paper, pages and cubes, for training, tests and samples."""
