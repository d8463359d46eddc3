"""A data set's video gives the very frames that a stream of it is judged on."""

from fractions import Fraction

import av
import numpy as np
import pytest

import edgefas
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample

COUNT = 200


def write(path, aspect=1, rotation=0, title="door"):
    """Each frame shows its number as a row of bits. B-frames put the packets out of order."""
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "g": "50", "bf": "3"})
        stream.codec_context.width, stream.codec_context.height = 64, 32
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(COUNT):
            image = np.full((32, 64, 3), (200, 90, 30), np.uint8)
            image[:16] = 255 * np.unpackbits(np.uint8([number])).repeat(8)[:, None]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


def frame(path, number):
    return read_sample(Sample(path, "live", "a", position=(number + 0.5) / COUNT))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264"])
def test_frames_in_any_order(tmp_path, name):
    path, wanted = write(tmp_path / name), [0, 1, 149, 150, 199, 49, 49, 120, 3]
    assert [np.packbits(frame(path, n)[8, 4::8, 0] > 127)[0] for n in wanted] == wanted


@pytest.mark.parametrize(("aspect", "rotation", "shape"), [(2, 0, (32, 128)), (1, 90, (64, 32))])
def test_they_are_the_streams_frames(tmp_path, detector, aspect, rotation, shape):
    path, seen = write(tmp_path / "a.mp4", aspect, rotation), []
    list(edgefas.Stream(path, detector, lambda snapshot: seen.append(snapshot.frame.to_bgr())))
    assert seen[170].shape[:2] == shape
    np.testing.assert_array_equal(frame(path, 170), seen[170])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_title_that_is_not_utf_8(tmp_path, detector, name):
    path = write(tmp_path / name, title="caf? door")
    content = path.read_bytes()
    assert content.count(b"caf? door") == 1
    path.write_bytes(content.replace(b"caf? door", "café door".encode("latin-1")))
    assert np.packbits(frame(path, 7)[8, 4::8, 0] > 127)[0] == 7
    stream = edgefas.Stream(path, detector)
    list(stream)
    assert (stream.status[name].judged, stream.failed_files) == (COUNT, {})


@pytest.mark.parametrize("content", [None, b"", b"no video" * 99])
def test_a_file_that_is_no_video(tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(edgefas.InputError, match=r"Cannot read .*a\.mp4"):
        frame(tmp_path / "a.mp4", 0)
