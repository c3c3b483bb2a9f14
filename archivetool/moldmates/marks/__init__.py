"""Compare watermarks: their shapes, a shortlist by descriptors, alignment, and scores."""
