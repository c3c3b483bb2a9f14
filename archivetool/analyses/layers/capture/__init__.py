"""Convert the counts of one or more captures to a single binned reflectance cube."""
