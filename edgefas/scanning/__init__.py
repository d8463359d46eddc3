"""Turns an archive of recordings and pictures into a table, with a row for each track."""
