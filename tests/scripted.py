"""A detector that reads each face's verdict from the frame, so that any visit can be played."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

import edgefas
from edgefas.pipeline.frames import as_frame
from tests.video.tracking.test_tracker import POLICY, scores

BOX = 20, 20, 99, 99
POINTS = [45, 58, 93, 58, 69, 78, 50, 93, 88, 93]
KINDS = " LS?M2"
"""No face, live, spoof, ambiguous, a mask that only the second stage refuses, and two faces."""


@cache
def _texture(person):
    coarse = np.random.default_rng(person).integers(0, 255, (9, 18), np.uint8)
    return cv2.resize(coarse, (280, 140), interpolation=cv2.INTER_CUBIC)


def frame(kind, index, person=0):
    """Green is the person, who sways. Blue is the frame's number, and red its kind."""
    green = np.roll(_texture(person), abs(index % 6 - 3), 1)
    blue, red = np.full_like(green, index % 256), np.full_like(green, KINDS.index(kind))
    return cv2.merge([blue, green, red])


def visit(script, person=0, start=0):
    return [frame(kind, index, person) for index, kind in enumerate(script, start)]


def number_of(picture):
    """The number of the frame that a picture was cut from."""
    return int(picture[56, 56, 0])


class Scripted(edgefas.Detector):
    def __init__(self):
        self.bundle, self.policy = SimpleNamespace(stages=()), replace(POLICY, second=POLICY)
        self.confirmed, self.searched, self.locator = set(), [], None

    def read_frame(self, frame, **_):
        return as_frame(frame)

    def scores(self, frame, boxes=None):
        index, _, kind = frame.pixels[0, 0].tolist()
        kind = KINDS[kind]
        if kind == " " and boxes is None:
            return []
        found = scores(kind if kind in "S?" else "L", index)._replace(face=[*BOX, *POINTS, 1, 0])
        other = found._replace(face=[160, *found.face[1:]])
        return [found, other][: 1 + (kind == "2") if boxes is None else len(boxes)]

    def search(self, searches):
        ((frame, near, is_wanted),) = searches
        self.searched.append(int(frame.pixels[0, 0, 0]))
        found = [face for face in self.scores(frame) if not is_wanted or is_wanted(face.face[:4])]
        return [found[: len(near) or None]]

    def confirm(self, frame, faces):
        index, _, kind = frame.pixels[0, 0].tolist()
        self.confirmed.add(index)
        answer = scores("?" if KINDS[kind] == "M" else "L", index)
        return [face._replace(second=answer) for face in faces]
