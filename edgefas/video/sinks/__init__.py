"""Where a stream's events and pictures go."""
