"""Trains the built-in face locator, with a YuNet as its teacher."""
