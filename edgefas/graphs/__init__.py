"""ONNX graphs: quantising them, and deriving the form that each back end runs."""
