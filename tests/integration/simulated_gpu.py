"""A machine with two GPUs, made of the doubles in tests/cuda. No kernel runs on them."""

import sys

from support import BUILD, ROOT

sys.path.append(str(ROOT / "scripts/lib/gpu_check"))

import checks
from rig import Rig, lines_of

__all__ = ["checks", "lines_of"]

DOUBLES = BUILD / "tests/cuda"
AGENT = BUILD / "lib/libunpin_cupti.so"
CONTEXT, CAPACITY = 300 << 20, 4 << 30


def simulated(folder):
    """The variables that put a process on that machine."""
    (folder / "gpu").mkdir(exist_ok=True)
    return {
        "GPU_DOUBLE_FOLDER": str(folder / "gpu"),
        "LD_LIBRARY_PATH": str(DOUBLES),
        "LD_PRELOAD": "libcudart.double.so",
        "UNPIN_CUPTI_LIBRARY": str(DOUBLES / "libcupti.double.so"),
        "KNOWN_LIBRARY": str(DOUBLES / "libknown.so"),
        "DISABLE_ADDMM_CUDA_LT": "1",
    }


def rig_in(folder, python):
    return Rig(BUILD, python, simulated(folder))


def gaps_in(report):
    return {gap["source"]: f"{gap['cause']} {gap['remedy']}" for gap in report["unknown"]}
