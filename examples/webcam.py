"""Shows a webcam's picture and its verdicts in a window: python examples/webcam.py [VIDEO]

It uses Tk, since the OpenCV that edgefas installs has no windows.
"""

import sys
import tkinter

import cv2

import edgefas
from edgefas.drawing import annotate

camera = cv2.VideoCapture(sys.argv[1] if len(sys.argv) > 1 else 0)
detector, window = edgefas.Detector(), tkinter.Tk(className="edgefas")
picture = tkinter.PhotoImage()
tkinter.Label(window, image=picture).pack()
window.protocol("WM_DELETE_WINDOW", camera.release)
shown = 0
while (frame := camera.read()[1]) is not None:
    marked = annotate(frame, detector.predict(frame))
    picture.configure(data=cv2.imencode(".ppm", marked)[1].tobytes())
    window.update()
    shown += 1
print(f"Showed {shown} frames.")
