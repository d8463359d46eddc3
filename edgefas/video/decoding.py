"""What the GPU's decoder shares with the CPU's."""

from edgefas.decoding import (
    DECODER_OPTIONS,
    Decode,
    Picture,
    cpu_decoder_for,
    decode_on_cpu,
    nv12_format,
)

__all__ = [
    "DECODER_OPTIONS",
    "Decode",
    "Picture",
    "cpu_decoder_for",
    "decode_on_cpu",
    "nv12_format",
]
