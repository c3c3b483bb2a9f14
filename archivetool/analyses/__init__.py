"""The analyses: each takes an opened object, and returns a record and named images."""
