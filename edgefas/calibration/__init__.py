"""Fits a bundle to the cameras of one site. It needs no torch."""
