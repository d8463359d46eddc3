"""Judges video files and cameras, and gives one verdict for each person in view."""
