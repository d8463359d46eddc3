"""Collects a stream's uncertain tracks, and keeps them for a person to label."""
