"""Unlocks a door only while a live person stands at it: python examples/door.py SOURCE"""

import sys

import edgefas


def unlock_for(seconds: float) -> None:
    """Drive the lock with a pulse that ends by itself, so that a crash leaves it locked."""
    print(f"unlocked for {seconds:.2f} s")


for event in edgefas.Stream(sys.argv[1]):
    if seconds := event.seconds_left():
        unlock_for(seconds)
