"""Labelled faces from a user's folders, manifests and data sets."""
