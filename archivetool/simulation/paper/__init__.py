"""A simulator of laid paper and its photographs."""
