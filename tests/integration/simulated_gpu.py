"""A machine with two GPUs, made of the doubles in tests/cuda. No kernel runs on them."""

import sys
from pathlib import Path

from support import BUILD, ROOT, setting

sys.path.append(str(ROOT / "scripts/lib/gpu_check"))

import checks
import pool_checks
import verb_checks
from rig import Rig, lines_of

__all__ = ["checks", "lines_of", "pool_checks", "verb_checks"]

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


def rig_for_xla(folder, python):
    """JAX and TensorFlow open CUDA's other libraries by name, and call next to nothing in them."""
    (folder / "lib").mkdir()
    names = "cudart.so.12 cudart.so.13 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11"
    for name in [*names.split(), "cusparse.so.12", "cudnn.so.9"]:
        (folder / f"lib/lib{name}").symlink_to(DOUBLES / "libcudart.double.so")
    # JAX looks for /dev/nvidia* before it tries its plugin.
    (folder / "lib/sitecustomize.py").write_text(
        "import os\nreal = os.path.exists\n"
        "os.path.exists = lambda path: path == '/dev/nvidiactl' or real(path)\n"
    )
    plugin = next(Path(setting("UNPIN_JAX_CUDA")).glob("lib/*/site-packages"))
    variables = {
        "LD_LIBRARY_PATH": f"{DOUBLES}:{folder / 'lib'}",
        "LD_PRELOAD": "",
        "PYTHONPATH": f"{folder / 'lib'}:{plugin}",
        "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }
    return Rig(BUILD, python, simulated(folder) | variables)


def assert_adds_up(lines):
    for index, line in enumerate(lines):
        below = []
        for other in lines[index + 1 :]:
            if other["depth"] <= line["depth"]:
                break
            below += [other["bytes"]] * (other["depth"] == line["depth"] + 1)
        assert not below or sum(below) == line["bytes"], line


def gaps_in(report):
    return {gap["source"]: f"{gap['cause']} {gap['remedy']}" for gap in report["unknown"]}
