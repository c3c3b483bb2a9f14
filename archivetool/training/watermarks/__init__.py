"""Train the watermark network on simulated paper."""
