"""python -m edgefas, which is how torchrun starts it."""

import importlib

# By name, because the checkout keeps edgefas.tools in a folder of its own.
importlib.import_module("edgefas.tools.main").main()
