"""Collects a stream's uncertain and spoof tracks, and keeps them for a person to label."""
