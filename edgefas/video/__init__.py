"""Surveillance streams: many cameras, and one verdict for each person."""
