"""The checks of what unpin says of PyTorch's pools beyond their sizes."""

from __future__ import annotations

import json
from typing import Any

from rig import HERE, MIB, Rig, check, lines_of, require

WORKLOADS = ("training", "generation", "pipeline")
SETTINGS = ("expandable_segments:True", "max_split_size_mb:32")


def _first_device(report: dict[str, Any]) -> dict[str, Any]:
    account: dict[str, Any] = next(it for it in report["devices"] if it["device"] == "cuda:0")
    return account


@check
def fragmentation(rig: Rig) -> str:
    """The tensors that pin segments, against what freeing them returns."""
    with rig.serve("pool_program") as child:
        before = child.ask("fragment()")
        rig.keep_snapshot(child, "fragmented")
        pin = _first_device(rig.report(child))["fragmentation"]["pins"][0]
        rig.expect("the holder", (pin["label"], pin["blocks"]), ("pool_program.LOSSES", 6))
        source = (HERE / "pool_program.py").read_text().splitlines()
        rig.expect("the line", "the pin" in source[pin["stored_at"]["line"] - 1], True)
        returned = before - child.ask("LOSSES.clear() or reserved_after_emptying()")
        rig.expect("the bytes returned", pin["returns_bytes"], returned)
    return f"{pin['bytes'] // MIB} MiB pins {returned // MIB} MiB, exactly as foreseen"


@check
def replay(rig: Rig) -> str:
    """The predicted peaks, against runs with those settings."""

    def measure(settings: str) -> Any:
        program = (HERE / "workloads.py", *WORKLOADS)
        with rig.start(*program, ledger=False, PYTORCH_CUDA_ALLOC_CONF=settings) as child:
            return json.loads(child.read_line())

    # The replay stops at the room that the device had, so no two may run together.
    measured = {settings: measure(settings) for settings in SETTINGS}
    options = ("run", "--on-oom --cupti", "workloads.py")
    reports = {workload: rig.launch(*options, workload) for workload in WORKLOADS}
    rig.record("measured.json", json.dumps(measured))
    worst = 0.0
    for workload, report in reports.items():
        forecast = _first_device(report["gpu"])["fragmentation"]["forecast"]
        peak = json.loads(report["printed"])[workload]
        rig.expect(f"the peak of {workload}", forecast["recorded"]["reserved_peak_bytes"], peak)
        rig.expect(f"the replay of {workload}", forecast["replayed_peak_bytes"], peak)
        predicted = {it["settings"]: it["reserved_peak_bytes"] for it in forecast["predictions"]}
        for settings in SETTINGS:
            found, wanted = predicted.get(settings, 0), measured[settings][workload]
            worst = max(worst, abs(found / wanted - 1))
            if abs(found / wanted - 1) > 0.05:
                rig.expect(f"{workload} with {settings}", found, wanted)
    return f"{len(WORKLOADS) * len(SETTINGS)} predictions, the worst off by {worst:.1%}"


@check
def unowned(rig: Rig) -> str:
    """Storages that own nothing, pinned memory, and a MemPool that has unmapped its memory."""
    with rig.serve("pool_program") as child:
        child.ask("view_without_owning(), pin()")
        report = rig.report(child)
        rig.expect("the tensors' bytes", _first_device(report)["bytes"], 4 * MIB)
        cache = [
            lines_of(report, "cpu").get(f"host_cache/{it}") for it in ("tensors", "rest", "cached")
        ]
        rig.expect("the pinned cache", cache, [3 * MIB, MIB, 16 * MIB])
        require("the failing line", child.ask("fall_asleep()"), 0)
        rig.keep_snapshot(child, "asleep")
        report = rig.report(child)
        rig.expect_all_known(report)
        rig.expect("the unmapped bytes", lines_of(report).get("unmapped"), 1000 * MIB)
        rig.expect("the tensors' bytes, asleep", _first_device(report)["bytes"], 4 * MIB)
    return "exact for storages that own nothing, the pinned cache and a sleeping pool"


@check
def whole_device(rig: Rig) -> str:
    """`unpin gpu --all` on two processes that share a tensor."""
    with rig.serve("pool_program") as lender, rig.serve("pool_program") as borrower:
        borrower.ask(f"borrow({lender.ask('lend()')})")
        lender.ask("stray()")
        rig.keep_snapshot(borrower, "borrower")
        gpus = rig.json("gpu", "--all")["gpus"]
        pid = lender.process.pid
        has_two = lender.ask("torch.cuda.device_count()") > 1
    loan = {
        "lender": pid,
        "borrower": borrower.process.pid,
        "bytes": 30 * MIB,
        "freed_bytes": 30 * MIB,
    }
    rig.expect(
        "the loans", [it for gpu in gpus for it in gpu["ipc"] if it["lender"] == pid], [loan]
    )
    lines = {line["id"]: line["bytes"] for gpu in gpus for line in gpu["lines"]}
    rig.expect("the lender's tensors", lines.get(f"process/{pid}/in_use"), 50 * MIB)
    accounts = [it["account"] for gpu in gpus for it in gpu["processes"] if it["pid"] == pid]
    rig.expect("idle contexts", sum(bool(it and it["idle_context"]) for it in accounts), has_two)
    return "the loan is exact" + (", and the idle context is found" if has_two else "")


@check
def profiler(rig: Rig) -> str:
    """Whether torch.profiler works beside the ledger, against what unpin says of that."""
    with rig.serve("pool_program") as child:
        works = child.ask("profiles_kernels()")
        is_said = any("torch.profiler" in it for it in rig.report(child)["warnings"])
    rig.expect("a warning that the profiler records nothing", is_said, not works)
    return "it works" if works else "it records no kernel, as unpin says"
