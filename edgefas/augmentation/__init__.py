"""Imitates cameras, prints and replays, for training and for calibration. It needs no torch."""
