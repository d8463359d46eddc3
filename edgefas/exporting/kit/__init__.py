"""Writes all of `Detector.predict` as standard ONNX, for programs that cannot call edgefas."""
