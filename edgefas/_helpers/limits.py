"""Sets the limits past which input is refused. Each lies far above real use."""

PIXELS = 80_000_000
"""The most pixels in one frame."""
SIDE = 32_768
"""The longest side of a frame, in pixels."""
FACES = 1_024
"""The most faces in one frame."""
BATCH = 100_000
"""The most frames in one call."""
SETTINGS_BYTES = 5_000_000
"""The largest config or recipe."""
TABLE_BYTES = 1_000_000_000
"""The largest manifest."""
CAMERAS = 10_000
"""The most cameras in one config."""
UPLOAD_BYTES = 32_000_000
"""The largest upload to the HTTP API."""
MODEL_BYTES = 1_500_000_000
"""The largest unpacked bundle or locator. ViT-Large in FP32 takes 1.2 GB."""
