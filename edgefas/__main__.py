"""Runs the command line as `python -m edgefas`, which is how torchrun starts it."""

import importlib

# A plain import would fail type checking, since a checkout keeps edgefas.tools in tools/.
importlib.import_module("edgefas.tools.main").main()
