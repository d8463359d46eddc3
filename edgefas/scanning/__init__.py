"""An archive of recordings and pictures to a table, with a row for each track."""
