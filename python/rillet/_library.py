"""Loads the native module, before anything else imports it."""

import importlib
import os
import sys

# TensorFlow exports its own RE2 and other libraries to the whole process. They are other versions
# than those that Rillet was linked with, which must therefore come first.
_flags = sys.getdlopenflags()
if "tensorflow" in sys.modules:
    sys.setdlopenflags(_flags | os.RTLD_DEEPBIND)
try:
    importlib.import_module("._core", __package__)
finally:
    sys.setdlopenflags(_flags)
