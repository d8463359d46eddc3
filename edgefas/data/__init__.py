"""Reads labelled faces from folders, manifests, public data sets and review stores."""
