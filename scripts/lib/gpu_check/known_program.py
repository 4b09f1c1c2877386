"""A process whose only CUDA allocations are those of known.cpp."""

import ctypes
import os

KNOWN = ctypes.CDLL(os.environ["KNOWN_LIBRARY"])
