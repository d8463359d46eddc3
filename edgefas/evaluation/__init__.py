"""Measuring a model on labelled data, along the path that is deployed."""
