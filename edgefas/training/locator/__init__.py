"""The built-in face locator: its labels, samples, network and training."""
