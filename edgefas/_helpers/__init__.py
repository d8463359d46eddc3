"""Holds small helpers that are private to edgefas."""
