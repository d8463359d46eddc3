"""Our side of decoding on the GPU, against the CPU's decoder. NVIDIA's decoder is a stand-in."""

import av
import numpy as np
import pytest

from edgefas.gpu.arrays import DeviceView
from edgefas.video.sources import nvdec
from edgefas.video.sources.decoding import cpu_decoder_for
from tests.emulator.nvdec import Library
from tests.video import rig

FRAMES = 25


@pytest.fixture
def library(emulate, monkeypatch):
    emulate()
    stand_in = Library()
    monkeypatch.setattr(nvdec, "_library", lambda: stand_in)
    return stand_in


def write(path, portrait, **options):
    frames = (np.roll(portrait[:64, :96], 3 * n, 1) for n in range(FRAMES))
    return rig.write_video(path, frames, **options)


def decoded(path, decoder_for, change=lambda index, packet: None):
    pictures = []
    with av.open(str(path)) as container:
        decode = decoder_for(container.streams.video[0])
        for index, packet in enumerate(container.demux(video=0)):
            change(index, packet)
            try:
                pictures += [(picture.position, picture.frame()) for picture in decode(packet)]
            except av.error.InvalidDataError:
                pictures.append((None, None))
    return pictures


def assert_as_on_the_cpu(path):
    """Returns, for each picture, whether it is on the GPU."""
    actual, expected = decoded(path, nvdec.decoder_for), decoded(path, cpu_decoder_for)
    assert [position for position, _ in actual] == [position for position, _ in expected]
    for (_, ours), (_, theirs) in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours.to_bgr(), theirs.to_bgr())
    return [isinstance(frame.pixels, DeviceView) for _, frame in actual]


@pytest.mark.parametrize("b_frames", ["0", "2"])
@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264"])
def test_pictures_and_positions_are_the_cpus(library, tmp_path, portrait, name, b_frames):
    assert assert_as_on_the_cpu(write(tmp_path / name, portrait, bf=b_frames)) == [True] * FRAMES


def test_what_a_trimmed_file_hides_is_not_judged(library, tmp_path, portrait):
    whole, trimmed = write(tmp_path / "a.mp4", portrait), tmp_path / "trimmed.mp4"
    with av.open(str(whole)) as source, av.open(str(trimmed), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.pts = packet.dts = packet.pts - 4 * packet.duration
            packet.stream = stream
            target.mux(packet)
    assert assert_as_on_the_cpu(trimmed) == [True] * (FRAMES - 4)


@pytest.mark.parametrize("packets", [0, 1, 10, 14])
def test_the_cpu_takes_over_when_the_gpu_refuses(library, tmp_path, portrait, packets, caplog):
    library.fails_after = packets
    on_gpu = assert_as_on_the_cpu(write(tmp_path / "a.mp4", portrait))
    assert on_gpu == [True] * packets + [False] * (FRAMES - packets)
    assert caplog.text.count("Resolution not supported") == 1


def test_damage_is_reported_until_the_next_key_frame(library, tmp_path, portrait):
    def damage(index, packet):
        packet.is_corrupt = index == 13

    pictures = decoded(write(tmp_path / "a.mp4", portrait), nvdec.decoder_for, damage)
    assert [n for n, (_, frame) in enumerate(pictures) if frame is None] == list(range(13, 20))
