"""CUDA from Python: our extension, and arrays that live on the device."""
