"""Trains both stages and the locator. This is the only part of edgefas that imports torch."""
