"""Fragmentation, the other pools and the whole device, with real allocators on the doubles."""

import json
import re

import pytest
from schemas import assert_described
from simulated_gpu import (
    CONTEXT,
    assert_adds_up,
    checks,
    gaps_in,
    lines_of,
    pool_checks,
    rig_for_xla,
    rig_in,
    simulated,
)
from support import (
    BUILD,
    JAX,
    MIB,
    PYTHONS,
    ROOT,
    TENSORFLOW,
    TORCHES,
    assert_error,
    lldb,
    report,
    run,
    status_and_peak_memory,
    unpin,
    write_repro,
)


@pytest.mark.slow
def test_the_replay_predicts_three_workloads_under_other_settings(tmp_path):
    assert "6 predictions" in pool_checks.replay(rig_in(tmp_path, TORCHES["new"]))


# Each round leaves a small tensor in a large segment, which is too small for the next.
PINS_UNTIL_FULL = """
    import torch
    block = lambda mib: torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    RESULTS = []
    def evaluate(size):
        block(size)
        result = block(2)
        return result, block(size - 2)
    rests = []
    for size in (500, 520, 540, 560, 580, 600):
        result, rest = evaluate(size)
        RESULTS.append(result)
        rests.append(rest)
    del result, rest, rests
    block(1000)
"""


def test_a_full_device_gets_its_cause_and_a_setting_that_does_make_room(tmp_path):
    command = (TORCHES["old"], write_repro(tmp_path, PINS_UNTIL_FULL))
    gpu = simulated(tmp_path)
    done = unpin("run", "--on-oom", "--", *command, cwd=tmp_path, env=gpu)
    assert "3.2 GiB  6 tensors in `__main__.RESULTS`, 12.0 MiB in 6 segments" in done.stdout
    assert "made at repro.py:2, stored at repro.py:11" in done.stdout
    assert "as it ran, with the default settings: out of memory" in done.stdout
    assert done.stdout.count("The most that PyTorch reserves") == 1
    (file,) = tmp_path.glob("oom-*.unpin")
    (device,) = assert_described("gpu", report("gpu", file))["devices"]
    assert assert_described("peak", report("peak", file))["peak"]["fragmentation"]["pins"]
    forecast = device["fragmentation"]["forecast"]
    best = forecast["predictions"][0]
    assert f"={best['settings']}, all that the program asked for would have" in forecast["advice"]
    assert run(*command, env=gpu | {"PYTORCH_CUDA_ALLOC_CONF": best["settings"]}).returncode == 0
    assert "6 tensors in `__main__.RESULTS`" in lldb(f"unpin gpu {file}", folder=tmp_path)


def test_a_launched_programs_reserved_addresses_cost_no_memory(tmp_path):
    source = "import mmap; RESERVED = mmap.mmap(-1, 1 << 40, flags=0x4002, prot=0)"
    command = ("run", "--cupti", "--", PYTHONS[0], write_repro(tmp_path, source))
    status, peak_bytes = status_and_peak_memory(*command)
    assert (status, peak_bytes < 500 * MIB) == (0, True)


def test_storages_that_own_nothing_pinned_memory_and_a_sleeping_pool(tmp_path):
    rig = rig_in(tmp_path, TORCHES["new"])
    rig.results = tmp_path
    assert "exact" in pool_checks.unowned(rig)
    asleep = assert_described("gpu", report("gpu", tmp_path / "asleep.unpin"))
    for device in asleep["devices"]:
        assert_adds_up(device["lines"])
    assert lines_of(asleep)["remainder"] == CONTEXT
    assert any(
        "1000.0 MiB of PyTorch's pool on cuda:0 is unmapped" in w for w in asleep["warnings"]
    )
    assert lines_of(asleep, "cpu")["host_cache"] == 20 * MIB


def test_without_the_ledger_a_sleeping_pool_is_a_warning(tmp_path):
    rig = rig_in(tmp_path, TORCHES["new"])
    with rig.serve("pool_program", ledger=False) as child:
        assert child.ask("fall_asleep()") == 0
        (warning,) = rig.report(child, "leaks")["warnings"]
    assert f"At least {1000 - CONTEXT // MIB}.0 MiB of PyTorch's pool is not on cuda:0" in warning


def test_all_explains_each_process_and_warns_of_one_that_it_cannot_read(tmp_path):
    rig = rig_in(tmp_path, TORCHES["old"])
    with (
        rig.serve("pool_program", ledger=False) as lender,
        rig.serve("pool_program", ledger=False) as borrower,
    ):
        borrower.ask(f"borrow({lender.ask('lend()')}), pin()")
        lender.ask("stray()")
        one, other = lender.process.pid, borrower.process.pid
        (tmp_path / "gpu/4194303").write_bytes((7 * MIB).to_bytes(16, "little"))
        found = assert_described("gpu", rig.json("gpu", "--all"))
        text = lldb("unpin gpu --all", folder=tmp_path, env=rig.environment | {"LD_PRELOAD": ""})
        own = rig.report(borrower)
    first, second = found["gpus"]
    for gpu in first, second:
        assert_adds_up(gpu["lines"])
    lines = {line["id"]: line["bytes"] for line in first["lines"]}
    assert [lines[f"process/{one}/{part}"] for part in ("in_use", "ipc", "remainder")] == [
        50 * MIB,
        30 * MIB,
        CONTEXT,
    ]
    assert lines[f"process/{other}/remainder"] == lines[f"process/{other}"] == CONTEXT
    assert lines["process/4194303"] == 7 * MIB
    assert "Process 4194303 was not read" in found["warnings"][-1]
    assert f"Process {one} keeps 30.0 MiB for process {other} through CUDA IPC" in text
    assert f"300.0 MiB is in the idle context of process {one}" in text
    assert re.search("300.0 MiB .* idle context", text)
    assert f"30.0 MiB of the tensors is memory of process {one}" in str(
        own["devices"][0]["remarks"]
    )
    assert lines_of(own, "cpu")["host_cache/cached"] == 16 * MIB
    assert_error(rig.unpin("gpu", "--all", "--pid", one), "takes no SOURCE")


def test_jaxs_own_plugin_has_each_shard_once_on_its_device(tmp_path):
    rig = rig_for_xla(tmp_path, JAX)
    rig.results = tmp_path
    assert checks.jax(rig) == f"exact: {41 * MIB:,} bytes"
    found = assert_described("gpu", report("gpu", tmp_path / "jax.unpin"))
    assert found["warnings"] == []
    assert_adds_up(found["devices"][0]["lines"])
    lines = lines_of(found)
    assert (lines["pool/in_use"], lines["pool/rest/no_tensor"]) == (12 * MIB, 0)
    assert "XLA_PYTHON_CLIENT_PREALLOCATE=false" in found["devices"][0]["remarks"][0]


@pytest.mark.slow
def test_tensorflows_tensors_variables_and_pinned_memory_have_their_devices(tmp_path):
    rig = rig_for_xla(tmp_path, TENSORFLOW)
    rig.results = tmp_path
    assert "exact" in checks.tensorflow(rig)
    found = report("gpu", tmp_path / "tensorflow.unpin")
    assert (found["warnings"], gaps_in(found)) == ([], {})
    assert lines_of(found, "cpu")["host_pool/gpu_host_bfc/used"] >= 3 * MIB


@pytest.mark.slow
def test_the_bundle_runs_alone_goes_on_after_a_failure_and_keeps_its_results(tmp_path):
    assert run(ROOT / "scripts/gpu-check", "--bundle", BUILD).returncode == 0
    (tmp_path / "empty").mkdir()
    assert (
        run("tar", "xzf", ROOT / "build/gpu-check.tar.gz", cwd=tmp_path / "empty").returncode == 0
    )
    names = ("fragmentation", "jax", "nvml", "ledger")
    # NVML's double cannot start without its folder, which fails that one check.
    machine = {k: v for k, v in simulated(tmp_path).items() if "FOLDER" not in k}
    del machine["KNOWN_LIBRARY"]
    command = (TORCHES["new"], "gpu-check/check/main.py", *names)
    done = run(*command, cwd=tmp_path / "empty", env=machine)
    folder = tmp_path / "empty/gpu-check-results"
    results = json.loads((folder / "results.json").read_text())
    assert [(each["check"], each["status"]) for each in results["checks"]] == [
        ("ledger", "ok"),
        ("nvml", "FAIL"),
        ("jax", "skip"),
        ("fragmentation", "ok"),
    ], done.stdout
    assert done.returncode == 1
    assert (tmp_path / "empty/gpu-check/lib/libunpin_sampler.so").exists()
    assert results["machine"]["libraries"][-1].endswith("nvidia/cu13/lib/libcupti.so.13")
    assert "Driver Not Loaded" in next(folder.glob("nvml/*traceback.txt")).read_text()
    assert lines_of(report("gpu", folder / "ledger/known.unpin"))["driver"] == 96 * MIB
