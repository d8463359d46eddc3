"""Checks and times this machine, for `edgefas doctor` and `edgefas bench`."""
