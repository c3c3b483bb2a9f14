"""Training of the chain-line networks and of the line classifier."""
