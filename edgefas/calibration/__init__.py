"""Fitting Gaussians and thresholds to labelled faces. It needs no torch."""
