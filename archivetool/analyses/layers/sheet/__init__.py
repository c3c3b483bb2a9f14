"""Model the background (paper and mount), and sample the cube's pixels relative to it."""
