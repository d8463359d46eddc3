"""Reads files and cameras of every kind, and gives their frames steady times."""
