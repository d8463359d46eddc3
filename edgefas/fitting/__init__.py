"""Fits Gaussians and thresholds to labelled faces, for training, export and calibration."""
