"""Guides each visitor, and hands on a live one's face: python examples/kiosk.py [VIDEO]"""

import sys

import cv2
import numpy as np

import edgefas


def recognise(crop: np.ndarray) -> None:
    """Your face recogniser goes here. The crop is BGR, and aligned as ArcFace expects."""
    print(f"Handed on a crop of {crop.shape}.")


video = sys.argv[1] if len(sys.argv) > 1 else None
camera, tracker = cv2.VideoCapture(video or 0), edgefas.Tracker(edgefas.Detector())
if not camera.isOpened():
    sys.exit(f"Cannot open {video or 'the camera'}.")
shown, served = None, None
while (frame := camera.read()[1]) is not None:
    # A file is read faster than it was filmed, so it needs its own times. A camera does not.
    seconds = camera.get(cv2.CAP_PROP_POS_FRAMES) / camera.get(cv2.CAP_PROP_FPS) if video else None
    tracks = tracker.update(frame, time=seconds)
    if len(tracks) != 1:
        message = "One person at a time, please." if tracks else "Step up to the camera."
    elif (track := tracks[0]).is_live:
        message = "Welcome."
        if served != (track.id, track.changes):  # Each person is handed on once.
            served = track.id, track.changes
            recognise(track.best_picture)
    elif track.verdict == "spoof":
        message = "Please ask at the desk."
    else:
        message = track.hint.message if track.hint else "One moment."
    if message != shown:
        print(shown := message)  # Show it on your screen.
