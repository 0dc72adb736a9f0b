"""Loads a C++ extension late, and calls it with a value for each rank."""

import importlib
import os

print("scaled", importlib.import_module("extension").scale(20 + int(os.environ.get("RANK", "0"))))
