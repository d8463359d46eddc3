"""Gives Python access to CUDA: our extension module, and arrays on the GPU."""
