"""Edits ONNX graphs, and derives from a stored graph the variant that each back end runs."""
