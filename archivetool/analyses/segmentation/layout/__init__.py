"""Page outlines and ornaments."""
