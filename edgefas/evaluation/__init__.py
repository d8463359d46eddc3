"""Measures a model's error rates on labelled data, with the same Detector that is deployed."""
