"""Giving a model the form that each target needs, without changing what it says."""
