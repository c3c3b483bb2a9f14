"""Image operations that several analyses share."""
