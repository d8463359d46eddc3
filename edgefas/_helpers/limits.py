"""Input past these limits is refused. Each lies far above real use."""

PIXELS = 80_000_000
SIDE = 32_768
FACES = 1_024
"""In one frame."""
BATCH = 100_000
"""Frames in one call."""
SETTINGS_BYTES = 5_000_000
"""Of a config or a recipe."""
TABLE_BYTES = 1_000_000_000
"""Of a manifest."""
CAMERAS = 10_000
UPLOAD_BYTES = 32_000_000
MODEL_BYTES = 1_500_000_000
"""Of a bundle when unpacked, or of a locator. ViT-Large in FP32 takes 1.2 GB."""
