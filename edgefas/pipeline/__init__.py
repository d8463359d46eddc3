"""Holds the steps that take one frame to a verdict for each of its faces."""
