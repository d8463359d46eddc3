"""A door that is unlocked only while a live person stands at it: python examples/door.py SOURCE"""

import sys
import time

import edgefas


def unlock_for(seconds: float) -> None:
    """Drive the lock with a pulse that ends by itself, so that a crash leaves it locked."""
    print(f"unlocked for {seconds:.2f} s")


for event in edgefas.Stream(sys.argv[1]):
    now = time.time()
    if event.is_live_at(now):
        unlock_for(event.valid_until - now)
