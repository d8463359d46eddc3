"""Follows each face from frame to frame, and decides its track's verdict."""
