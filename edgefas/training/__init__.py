"""Training, the only part of edgefas that imports torch."""
