"""libunpin_cupti.so, on doubles of the driver and of CUPTI, and on the real CUPTI."""

import json
import os
import re
import shutil
import signal
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from dumps import kernel_core
from schemas import assert_described
from simulated_gpu import AGENT, CONTEXT, checks, gaps_in, lines_of, rig_in, simulated
from support import (
    EACH_TORCH,
    MIB,
    PYTHONS,
    ROOT,
    TORCHES,
    Script,
    assert_error,
    report,
    run,
    unpin,
    wait_until,
    write_repro,
)

OWN = "libraries/libknown.so"
HEADER, LIBRARIES, ROW = 24, 256 * 256, 32


@pytest.fixture
def rig(tmp_path):
    return rig_in(tmp_path, PYTHONS[0])


@contextmanager
def allocated(rig, before="None", **options):
    with rig.serve("known_program", **options) as child:
        child.ask(f"{before} and None")
        assert child.ask("KNOWN.known_allocate()") == 0
        yield child


def real_cupti(torch):
    return next(Path(TORCHES[torch]).parents[1].glob("lib/*/*/nvidia/*/lib/libcupti.so.1?"))


def poke(child, offset, layout, *values):
    ledger = f"ctypes.c_char.in_dll(ctypes.CDLL({str(AGENT)!r}), 'unpin_cupti_ledger')"
    data = struct.pack(layout, *values)
    child.ask(f"ctypes.memmove(ctypes.addressof({ledger}) + {offset}, {data!r}, {len(data)})")


def test_every_kind_of_allocation_many_threads_and_the_end_of_a_context(rig):
    assert "exact" in checks.ledger(rig)


def test_nvml_has_the_total_and_the_rest_is_the_context(rig):
    assert checks.nvml(rig) == f"{CONTEXT // MIB} MiB of context and remainder"


def test_a_free_that_fails_and_a_graphs_allocation(rig):
    with allocated(rig) as child:
        child.ask("globals().update(P=ctypes.c_uint64(), STREAM=ctypes.c_void_p(8))")
        child.ask("KNOWN.cuMemAlloc_v2(ctypes.byref(P), ctypes.c_size_t(2 << 20))")
        assert child.ask("KNOWN.driver_double_refuse_free(P)") != 0
        assert lines_of(rig.report(child))["driver"] == 98 * MIB
        assert child.ask("KNOWN.cuMemFree_v2(P)") == 0
        child.ask("KNOWN.cuStreamBeginCapture_v2(STREAM, 0)")
        child.ask("KNOWN.cuMemAllocAsync(ctypes.byref(P), ctypes.c_size_t(8 << 20), STREAM)")
        child.ask("KNOWN.cuStreamEndCapture(STREAM, None)")
        lines = lines_of(rig.report(child))
        assert (lines["driver"], lines["graph"]) == (96 * MIB, 8 * MIB)


def test_stopped_while_threads_write_it_never_counts_a_half_written_row(rig):
    threads = 4
    with allocated(rig) as child:
        start = "__import__('threading').Thread(target=KNOWN.known_churn, args=({}, 1 << 30))"
        child.ask(start.format(threads) + ".start()")
        seen = {lines_of(rig.report(child))[OWN] for _ in range(8)}
        # Most of a thread's time passes with nothing allocated.
        wait_until(lambda: seen.add(lines_of(rig.report(child))[OWN]) or seen != {96 * MIB})
        assert seen <= {(96 + 2 * holding) * MIB for holding in range(threads + 1)}

    # The first row is cudaMalloc's 16 MiB. This is a writer stopped between two of its stores.
    with allocated(rig) as child:
        poke(child, HEADER + LIBRARIES, "IIQQ", 3, 1, 0, 1 << 60)
        assert lines_of(rig.report(child))[OWN] == 80 * MIB
        poke(child, HEADER + LIBRARIES, "II", 4, 99)
        assert "damaged" in gaps_in(rig.report(child))["CUPTI"]


def test_it_is_read_from_a_core_file(tmp_path):
    source = f"""
        os.environ.update({simulated(tmp_path)!r}, CUDA_INJECTION64_PATH={str(AGENT)!r})
        assert ctypes.CDLL(os.environ["KNOWN_LIBRARY"]).known_allocate() == 0
    """
    with Script(tmp_path, source) as script:
        core = kernel_core(script, tmp_path)
    found = report("gpu", "--core", core)
    core.unlink()
    assert (lines_of(found)["total"], lines_of(found)[OWN]) == (None, 96 * MIB)
    assert "only the processes that run" in gaps_in(found)["NVML"]


def test_its_memory_is_bounded(rig):
    with allocated(rig) as child:
        register = "KNOWN.cuMemHostRegister_v2(ctypes.c_void_p(4096 * n), ctypes.c_size_t(1), 0)"
        assert child.ask(f"sum({register} for n in range(1, 270_000))") == 0
        found = rig.report(child)
        assert "262,144" in gaps_in(found)["CUPTI"]
        assert lines_of(found)["driver"] is None


def test_a_forked_child_runs_on_and_does_not_pass_for_its_parent(rig):
    with allocated(rig) as child:
        # The forked one ends when the question that it waits for cannot come.
        forked = child.ask("os.fork() or os._exit(KNOWN.known_churn(2, 10) or len(os.read(0, 1)))")
        done = rig.unpin("gpu", "--pid", forked, "--json")
        assert "forked" in gaps_in(json.loads(done.stdout))["CUPTI"]
        assert lines_of(rig.report(child))[OWN] == 96 * MIB


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"ledger": False}, "unpin run --cupti"),
        ({"ledger": False, "CUDA_INJECTION64_PATH": "/no/nsight.so"}, "another tool"),
        ({"ledger": False, "CUDA_INJECTION64_PATH": "/no/libunpin_cupti.so"}, "has not loaded"),
        ({"UNPIN_CUPTI_LIBRARY": "/no/libcupti.so"}, "no CUPTI"),
        ({"before": "KNOWN.cuptiSubscribe(bytes(8), KNOWN.getpid, None) + 1"}, "Another tool"),
    ],
)
def test_without_a_ledger_the_program_runs_and_the_report_says_why(rig, options, why):
    with allocated(rig, **options) as child:
        found = rig.report(child)
        assert why in gaps_in(found)["CUPTI"]
        lines = lines_of(found)
        assert lines == dict.fromkeys(["remainder", "driver", "libraries"]) | {
            "total": CONTEXT + 96 * MIB
        }
        assert "unknown  └ driver" in rig.unpin("gpu", "--pid", child.process.pid).stdout


def test_after_cuptis_fatal_error_the_ledger_is_not_believed(rig):
    with allocated(rig) as child:
        child.ask("KNOWN.cupti_double_fail()")
        assert "out of date" in gaps_in(rig.report(child))["CUPTI"]


@pytest.mark.parametrize("torch", EACH_TORCH)
def test_with_the_real_cupti_and_no_driver(rig, torch):
    rig.environment = {}
    with rig.serve("ctypes") as child:
        child.ask(f"CDLL({str(real_cupti(torch))!r}) and None")
        assert "No CUDA driver is loaded" in gaps_in(rig.report(child))["CUPTI"]
        assert child.ask(f"CDLL({str(AGENT)!r}).InitializeInjection()") == 1
        assert "no working CUDA driver" in gaps_in(rig.report(child))["CUPTI"]


def test_it_finds_the_wheels_cupti_which_refuses_a_driver_that_is_not_real(rig):
    cupti = real_cupti("old")
    del rig.environment["UNPIN_CUPTI_LIBRARY"]
    runtime = next(cupti.parents[2].glob("*/lib/libcudart.so.12"))
    with allocated(rig, before=f"ctypes.CDLL({str(runtime)!r})") as child:
        assert str(cupti) in Path(f"/proc/{child.process.pid}/maps").read_text()
        assert "CUPTI refused" in gaps_in(rig.report(child))["CUPTI"]


def test_cuda_12s_cupti_knows_each_call_by_the_same_number():
    names = re.findall(r"UNPIN_HANDLER\((cu\w+)", (ROOT / "plugin/cupti/calls.cpp").read_text())
    header = (real_cupti("new").parents[1] / "include/cupti_driver_cbid.h").read_text()
    ids = [int(re.search(rf"CBID_{name}\s*= (\d+)", header)[1]) for name in names]
    source = f"""if 1:
        import ctypes
        cupti, name = ctypes.CDLL({str(real_cupti("old"))!r}), ctypes.c_char_p()
        for number in {ids}:
            print(cupti.cuptiGetCallbackName(1, number, ctypes.byref(name)) or name.value.decode())
    """
    answers = run(PYTHONS[0], "-c", source).stdout.split()
    assert len(names) == len(answers) > 30
    # It lacks the newest, and calls them an invalid parameter, as the agent expects.
    assert all(answer in (name, "1") for name, answer in zip(names, answers, strict=True))
    assert answers.count("1") <= 6


def test_it_needs_only_the_c_library_and_exports_only_its_interface():
    needed = re.findall(r"NEEDED.*\[(.*?)[.-]", run("readelf", "-d", AGENT).stdout)
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}
    symbols = run("nm", "-D", "--defined-only", AGENT).stdout.split()[2::3]
    assert symbols == ["InitializeInjection", "unpin_cupti_ledger"]


def test_cudas_numbers_are_matched_to_nvmls(rig):
    with allocated(rig, before="os.environ.update(CUDA_VISIBLE_DEVICES='1,0')") as child:
        (device,) = [each for each in rig.report(child)["devices"] if each["board"]]
        assert (device["device"], device["board"]["uuid"]) == ("cuda:0", "GPU-10000000")
        child.ask("os.environ.update(CUDA_VISIBLE_DEVICES='0')")
        assert "does not name" in gaps_in(rig.report(child))["NVML"]


def test_a_process_that_nvml_does_not_list_is_unknown(rig, tmp_path):
    with allocated(rig) as child:
        (tmp_path / f"gpu/{child.process.pid}").rename(tmp_path / "gpu/4194303")
        found = rig.report(child)
        assert "--pid=host" in gaps_in(found)["NVML"]
        assert (lines_of(found)["total"], lines_of(found)["driver"]) == (None, 96 * MIB)
        assert "not in this container" in rig.unpin("gpu").stdout


# The first process adopts orphans, and is a Python, as the first of a container often is.
ADOPTER = """
import ctypes, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
launcher = subprocess.Popen([sys.executable, sys.argv[1]], stdin=subprocess.PIPE)
sys.stdin.readline()
launcher.kill()
launcher.wait()
print("null", flush=True)
sys.stdin.read()
"""
SPAWNER = """
import ctypes, multiprocessing, os, signal
def work():
    ctypes.CDLL(os.environ["KNOWN_LIBRARY"]).known_allocate()
    print(os.getpid(), flush=True)
    signal.pause()
if __name__ == "__main__":
    ctypes.CDLL(None).prctl(15, b"VLLM::Engine", 0, 0, 0)  # PR_SET_NAME
    os.environ["RANK"] = "5"
    multiprocessing.get_context("spawn").Process(target=work).start()
"""


def test_lists_each_process_with_its_rank_and_whether_its_launcher_is_gone(rig, tmp_path):
    def listed():
        first, second = json.loads(rig.unpin("gpu", "--json").stdout)["gpus"]
        assert second["processes"] == []
        return [(p["pid"], p["bytes"], p["rank"], p["launcher_gone"]) for p in first["processes"]]

    with rig.start("-c", ADOPTER, write_repro(tmp_path, SPAWNER)) as adopter:
        worker = int(adopter.read_line())
        try:
            assert listed() == [(worker, CONTEXT + 96 * MIB, 5, False)]
            adopter.ask("end the launcher")
            assert listed() == [(worker, CONTEXT + 96 * MIB, 5, True)]
            assert re.search(rf"{worker} +396.0 MiB +5 +gone", rig.unpin("gpu").stdout)
        finally:
            os.kill(worker, signal.SIGKILL)


def test_a_lost_gpu_or_one_in_mig_mode_does_not_hide_the_others(rig):
    with allocated(rig) as child:
        rig.environment["GPU_DOUBLE_SECOND"] = "lost"
        assert lines_of(rig.report(child))["total"] == CONTEXT + 96 * MIB
        first, second = assert_described("gpu", rig.json("gpu"))["gpus"]
        assert (first["used_bytes"], first["reserved_bytes"]) == (CONTEXT + 96 * MIB, 16 * MIB)
        assert "GPU is lost" in gaps_in(second)["NVML"]
    with allocated(rig, CUDA_VISIBLE_DEVICES="1") as child:
        assert "GPU is lost" in gaps_in(rig.report(child))["NVML"]
        rig.environment["GPU_DOUBLE_SECOND"] = "mig"
        found = rig.report(child)
        assert found["devices"][0]["board"]["uuid"] == rig.json("gpu")["gpus"][1]["uuid"]
        assert found["devices"][0]["board"]["uuid"].startswith("MIG-")
        assert lines_of(found)["remainder"] == CONTEXT


def test_nvml_is_not_asked_while_the_target_is_paused(rig, tmp_path):
    rig.environment["GPU_DOUBLE_STOPPED_LOG"] = str(tmp_path / "asked")
    with allocated(rig) as child:
        assert lines_of(rig.report(child))["remainder"] == CONTEXT
    assert not (tmp_path / "asked").exists()


def test_it_leaves_room_for_a_profiler_or_says_that_it_does_not(rig):
    parameters = struct.pack("QQQQB7x", 40, 0, 0, 0, 1)
    subscribe = f"KNOWN.cuptiSubscribe_v2(bytes(8), KNOWN.getpid, None, {parameters!r})"
    with allocated(rig) as child:
        assert (child.ask(subscribe), rig.report(child)["warnings"]) == (0, [])
    with allocated(rig, GPU_DOUBLE_CUPTI_VERSION="130001") as child:
        found = rig.report(child)
        assert (child.ask(subscribe), lines_of(found)[OWN]) == (39, 96 * MIB)
        assert "torch.profiler" in found["warnings"][0]


SHARE = """
handle, address = ctypes.create_string_buffer(64), ctypes.c_uint64()
KNOWN.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(6 << 20))
KNOWN.cuIpcGetMemHandle(handle, address)
"""
OPEN = """
class Handle(ctypes.Structure): _fields_ = [("bytes", ctypes.c_uint8 * 64)]
KNOWN.cuIpcOpenMemHandle_v2(bytes(8), Handle(tuple({})), 1)
"""


def test_an_ipc_handle_has_no_size_until_its_lenders_ledger_is_read(rig):
    with allocated(rig) as lender, allocated(rig) as borrower:
        lender.ask(f"exec({SHARE!r}, globals())")
        borrower.ask(f"exec({OPEN.format(lender.ask('list(handle.raw)'))!r})")
        found = rig.report(borrower)
        assert lines_of(found)["imported"] is None
        assert "unpin gpu --all" in gaps_in(found)["IPC"]
        (loan,) = rig.json("gpu", "--all")["gpus"][0]["ipc"]
    assert list(loan.values()) == [lender.process.pid, borrower.process.pid, 6 * MIB, 0]


def test_the_list_needs_nvml(rig):
    del rig.environment["GPU_DOUBLE_FOLDER"]
    assert_error(rig.unpin("gpu"), "Driver Not Loaded", "nvidia-smi")
    if not shutil.which("nvidia-smi"):
        assert_error(unpin("gpu"), "libnvidia-ml.so.1")
