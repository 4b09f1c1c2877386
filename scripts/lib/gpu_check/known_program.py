"""A process whose only CUDA allocations are those of known.cpp."""

import ctypes
import os

# The bundle's library is linked to no CUDA, so that it runs with that of any machine.
for needed in filter(None, os.environ.get("KNOWN_NEEDS", "").split(":")):
    ctypes.CDLL(needed, ctypes.RTLD_GLOBAL)
KNOWN = ctypes.CDLL(os.environ["KNOWN_LIBRARY"])
