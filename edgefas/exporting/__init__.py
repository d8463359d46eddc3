"""Quantises a model, and checks that each of its variants still gives the same verdicts."""
