"""Find sheets of one mould: the index, the likelihood ratio, its significance, and groups."""
