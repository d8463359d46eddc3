from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgefas.drawing import annotate
from edgefas.results import Verdict


@pytest.mark.parametrize("box", [(-30, -30, 60, 60), (90, 70, 60, 60), (20, 130, 40, 40)])
def test_a_tracks_label_has_its_number_and_lies_in_the_picture(box, monkeypatch):
    written, put_text = [], cv2.putText
    monkeypatch.setattr(cv2, "putText", lambda *given: written.append(given) or put_text(*given))
    track = SimpleNamespace(track=12, verdict=Verdict.UNCERTAIN, reason="out_of_frame", box=box)
    marked = annotate(np.zeros((100, 120, 3), np.uint8), [track])
    ((_, text, (left, base), font, scale, _, weight, _),) = written
    (width, height), below = cv2.getTextSize(text, font, scale, weight)
    assert text == "#12 uncertain: out_of_frame" and marked[..., 0].any()
    assert 0 <= left <= 120 - width and height <= base <= 100 - below
