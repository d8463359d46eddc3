"""The review store, which keeps uncertain tracks for a person to label, and what feeds it."""
