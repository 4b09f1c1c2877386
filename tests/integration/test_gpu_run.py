"""`unpin run --on-oom` and `--cupti`, and the GPU in `diff` and `watch`."""

import json
import textwrap

import pytest
from schemas import assert_described
from simulated_gpu import CAPACITY, CONTEXT, checks, lines_of, rig_in, simulated
from support import JAX, MIB, PYTHONS, TENSORFLOW, TORCHES, UNPIN, assert_error, report, unpin


def launch(folder, python, source, *options, on_gpu=False):
    (folder / "job.py").write_text(textwrap.dedent(source))
    variables = {"TF_CPP_MIN_LOG_LEVEL": "3", **(simulated(folder) if on_gpu else {})}
    return unpin("run", *options, "--", python, "job.py", cwd=folder, env=variables)


def test_torchs_error_is_seen_before_a_handler_frees_the_evidence(tmp_path):
    assert checks.out_of_memory(rig_in(tmp_path, TORCHES["old"])) == (
        "18 entries in `evaluate() local outputs`, 204.8 MiB each, all with a `grad_fn`"
    )


def test_a_comprehensions_list_is_seen_on_python_3_11_too(tmp_path):
    source = """
        import torch
        batches = [torch.empty(1 << 26, device="cuda") for _ in range(100)]
    """
    done = launch(tmp_path, TORCHES["new"], source, "--on-oom", on_gpu=True)
    assert done.returncode == 2
    assert "torch.OutOfMemoryError: CUDA out of memory" in done.stderr
    assert "failed with status 1" in done.stderr
    assert "Taken at torch.OutOfMemoryError: CUDA out of memory." in done.stdout
    assert "3.5 GiB   88%  14 entries in" in done.stdout
    (file,) = tmp_path.glob("oom-*.unpin")
    assert file.name in done.stdout
    saved = report("gpu", file)
    assert saved["out_of_memory"]["type"] == "torch.OutOfMemoryError"
    assert lines_of(saved)["torch/in_use"] == 14 * 256 * MIB


HANDLED = """
    def evaluate():
        outputs = [make(size) for size in [1 << 20] * 5]
        try:
            unrelated()
        except Exception:
            outputs.append(make(1 << 20))
        try:
            run_out()
        except Exception:
            outputs.clear()
    evaluate()
"""

FRAMEWORKS = {
    "jax.errors.JaxRuntimeError": (
        JAX,
        """
    import jax
    def make(size): return jax.numpy.ones(size, "uint8").block_until_ready()
    def unrelated(): raise jax.errors.JaxRuntimeError("INTERNAL: something else")
    def run_out(): make(1 << 46)
    """,
    ),
    "tensorflow.python.framework.errors_impl.ResourceExhaustedError": (
        TENSORFLOW,
        """
    import tensorflow as tf
    def make(size): return tf.ones(size, "uint8")
    def unrelated(): raise tf.errors.ResourceExhaustedError(None, None, "Too many open files")
    def run_out(): make(1 << 46)
    """,
    ),
    # CuPy cannot reach its pool with no driver, so its error is raised as the pool raises it.
    "cupy.cuda.memory.OutOfMemoryError": (
        JAX,
        """
    import cupy, numpy
    def make(size): return numpy.ones(size, "uint8")
    def unrelated(): raise MemoryError
    def run_out(): raise cupy.cuda.memory.OutOfMemoryError(1 << 40, 1 << 30)
    """,
    ),
}


@pytest.mark.parametrize("error", FRAMEWORKS)
@pytest.mark.slow
def test_the_other_frameworks_errors_and_not_their_like(error, tmp_path):
    python, prelude = FRAMEWORKS[error]
    done = launch(tmp_path, python, prelude + HANDLED, "--on-oom", "--json", "--save", "saved")
    assert done.returncode == 0, done.stderr
    gpu = json.loads(done.stdout)["gpu"]
    assert gpu["out_of_memory"]["type"] == error
    assert (tmp_path / gpu["file"]).parent == tmp_path / "saved"
    holder = gpu["devices"][0]["holders"][0]
    assert holder["description"] == "6 entries in `evaluate() local outputs`, 1.0 MiB each"


def test_jaxs_plain_value_error(tmp_path):
    source = """
        import jax, os, resource
        expand = jax.jit(lambda x: jax.numpy.broadcast_to(x, (1 << 24,)) + 1)
        x = jax.numpy.float32(1)
        OUTPUTS = [expand(x).block_until_ready() for _ in range(2)]  # the rest take a fast path
        mapped = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (160 << 20), resource.RLIM_INFINITY))
        try:
            while True:
                OUTPUTS.append(expand(x).block_until_ready())
        except ValueError:
            OUTPUTS.clear()
    """
    gpu = json.loads(launch(tmp_path, JAX, source, "--on-oom", "--json").stdout)["gpu"]
    assert (gpu["out_of_memory"]["type"], "first" in gpu) == ("ValueError", False)
    assert gpu["devices"][0]["holders"][0]["label"] == "__main__.OUTPUTS"


# The runtime's and cuBLAS's errors are real. The other two are worded as their sources word them.
BENEATH_TORCH = """
    import ctypes, glob, os, torch
    def fill():
        for size in (1 << 28, 1 << 20):
            while ctypes.CDLL(None).cudaMalloc(bytes(8), ctypes.c_size_t(size)) == 0: pass
        ctypes.CDLL(None).cudaGetLastError()
    def in_nccl(): raise torch.distributed.DistBackendError("Cuda failure 2 'out of memory'")
    def in_triton(): raise RuntimeError("Triton Error [CUDA]: out of memory")
    def in_runtime(): torch.empty(1 << 60, dtype=torch.uint8, pin_memory=True)
    def in_cublas(): fill(), torch.cuda.current_blas_handle()
    def in_grpc(): raise RuntimeError("StatusCode.RESOURCE_EXHAUSTED: cannot allocate a stream")
    def reworded():
        try:
            in_triton()
        except RuntimeError as error:
            KEPT.clear()
            raise RuntimeError(f"The step failed: {error}") from error
    KEPT = [torch.empty(1 << 20, device="cuda")]
"""
EACH_CAUGHT = """
    for attempt in in_runtime, in_nccl, in_grpc, in_cublas, reworded:
        try:
            attempt()
        except RuntimeError as error:
            files = glob.glob("oom-*")
            print(os.popen(f"{UNPIN} gpu {min(files)}").read().splitlines()[1])
"""


def test_the_errors_of_the_libraries_beneath_torch_and_the_last_as_well_as_the_first(tmp_path):
    source = BENEATH_TORCH + EACH_CAUGHT.replace("{UNPIN}", str(UNPIN))
    options = ("--on-oom", "--json", "-o", "report.json")
    done = launch(tmp_path, TORCHES["old"], source, *options, on_gpu=True)
    runtime, nccl, grpc, cublas, triton = done.stdout.splitlines()[:5]
    assert "RuntimeError: CUDA error: out of memory" in runtime
    assert "DistBackendError: Cuda failure 2" in nccl == grpc
    assert "CUBLAS_STATUS_ALLOC_FAILED" in cublas
    assert triton == "Taken at RuntimeError: Triton Error [CUDA]: out of memory"
    gpu = assert_described("run", json.loads((tmp_path / "report.json").read_text()))["gpu"]
    assert gpu["devices"][0]["holders"][0]["label"] == "__main__.KEPT"
    assert gpu["file"] == gpu["first"]["file"].replace(".unpin", "-last.unpin")
    first = report("gpu", tmp_path / gpu["first"]["file"])["out_of_memory"]
    assert first == gpu["first"]["out_of_memory"]
    assert first["message"].startswith("CUDA error: out of memory")


def test_before_python_3_12_a_plain_error_is_seen_if_it_ends_the_program(tmp_path):
    ending = """
    try:
        in_runtime()
    except torch.AcceleratorError:
        in_cublas()
    """
    done = launch(tmp_path, TORCHES["new"], BENEATH_TORCH + ending, "--on-oom", on_gpu=True)
    assert "Taken at RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED" in done.stdout
    assert "The first was:\n  torch.AcceleratorError: CUDA error: out of memory" in done.stdout


def test_a_program_that_does_not_run_out_runs_as_before(tmp_path):
    done = launch(tmp_path, PYTHONS[0], "import json; print('done')", "--on-oom")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("done\nNo snapshot was taken")
    assert list(tmp_path.glob("*.unpin")) == []
    done = launch(tmp_path, PYTHONS[0], "raise SystemExit(3)", "--on-oom", "--json")
    assert (done.returncode, json.loads(done.stdout)["program"]["status"]) == (2, 3)


NATIVE_LEAK = """
    import ctypes, os
    known = ctypes.CDLL(os.environ["KNOWN_LIBRARY"])
    def step():
        assert known.known_churn(3, 1) == 0
    for _ in range(3):
        step()
"""


def test_steps_and_diff_compare_the_breakdown(tmp_path):
    options = ("--cupti", "--at", "step", "--save", "saved")
    done = launch(tmp_path, PYTHONS[0], NATIVE_LEAK, *options, on_gpu=True)
    assert "18.0 MiB    +12.0 MiB      └ libknown.so" in done.stdout
    (change,) = report("diff", tmp_path / "saved")["gpu_changes"]
    lines = {line["id"]: (line["bytes_before"], line["bytes"]) for line in change["lines"]}
    assert lines["libraries/libknown.so"] == (6 * MIB, 18 * MIB)
    assert lines["remainder"] == (CONTEXT, CONTEXT)


def test_cupti_alone_reports_at_the_end_or_says_why_there_is_no_ledger(tmp_path):
    done = launch(tmp_path, PYTHONS[0], NATIVE_LEAK, "--cupti", "--json", on_gpu=True)
    assert lines_of(json.loads(done.stdout)["gpu"])["driver"] == 18 * MIB
    done = launch(tmp_path, PYTHONS[0], "print('done')", "--cupti")
    assert done.returncode == 0
    assert "No CUDA driver is loaded" in done.stdout
    taken = {"CUDA_INJECTION64_PATH": "/opt/nsight.so"}
    assert_error(unpin("run", "--cupti", "--", PYTHONS[0], "-c", "", env=taken), "nsight.so")


def test_watch_waits_for_a_share_of_the_device(tmp_path):
    rig = rig_in(tmp_path, PYTHONS[0])
    with rig.serve("known_program") as child:
        assert child.ask("KNOWN.known_allocate()") == 0
        percent = 100 * (CONTEXT + 96 * MIB) // CAPACITY
        options = ("--every", "0.01", "--steps", "1", "--save", tmp_path / "saved", "--json")
        done = rig.unpin("watch", "--pid", child.process.pid, f"--when=device={percent}%", *options)
    assert len(json.loads(done.stdout)["steps"]) == 2, done.stderr
