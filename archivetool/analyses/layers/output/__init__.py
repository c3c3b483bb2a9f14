"""Produce the maps, the record and the previews."""
