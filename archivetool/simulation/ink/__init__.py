"""A batched simulator of degraded writing and print, which runs on the training device."""
