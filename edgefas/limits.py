"""Input past these limits is refused. Each lies far above real use."""

PIXELS = 80_000_000
SIDE = 32_768
FACES = 1_024
"""In one frame."""
CAMERAS = 10_000
UPLOAD_BYTES = 32_000_000
MODEL_BYTES = 1_500_000_000
"""Of a bundle when unpacked, or of a locator. ViT-Large in FP32 takes 1.2 GB."""
