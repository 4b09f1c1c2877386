"""What the healthy programs share: their payloads, and `python FILE NAME`."""

import ctypes
import gc
import os
import sys

PR_SET_PTRACER = 0x59616D61


def blobs(count=32):
    """4 MiB in all, as distinct bytes objects that nothing else holds."""
    return (bytes([65 + number % 26]) * ((4 << 20) // count) for number in range(count))


def texts(count=64):
    """The same as strings."""
    return (f"t{number}".ljust((4 << 20) // count, "x") for number in range(count))


def callbacks(count=32):
    """The same as functions, each of which captures one blob."""
    return ((lambda *_, _blob=blob, **__: len(_blob) * 0) for blob in blobs(count))


def serve(programs):
    ctypes.CDLL(None).prctl(
        PR_SET_PTRACER, os.getppid(), 0, 0, 0
    )  # lets siblings attach under Yama
    kept = programs[sys.argv[1]]()
    gc.collect()
    print("READY", flush=True)
    sys.stdin.read()
    return kept
