"""Implement the default method: one network classifies pixels, and one unmixes layers."""
