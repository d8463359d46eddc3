"""Holds the command line, with one thin file for each command."""
