"""The checks of unpin's sources. Each holds it against a witness, and returns what it measured."""

from __future__ import annotations

import json
import os
import re
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rig import HERE, MIB, Child, Mismatch, Rig, check, lines_of, require

CAPTURES = 10


@check
def ledger(rig: Rig) -> str:
    """The ledger, against a library with known allocations."""
    own = "libknown.so"
    with rig.serve("known_program") as child:

        def after(call: str) -> dict[str, Any]:
            require(f"the failing line in {call}", child.ask(f"KNOWN.{call}"), 0)
            report = rig.report(child)
            rig.expect_all_known(report)
            return report

        report = after("known_allocate()")
        rig.keep_snapshot(child, "known")
        rig.expect("device memory", lines_of(report).get(f"libraries/{own}"), 96 * MIB)
        rig.expect("managed memory", lines_of(report).get(f"managed/{own}"), 4 * MIB)
        rig.expect("pinned memory", lines_of(report, "cpu").get(f"pinned/{own}"), 3 * MIB)
        rig.expect("registered memory", lines_of(report, "cpu").get(f"registered/{own}"), MIB)
        report = after("known_churn(16, 500)")
        rig.expect("after 16 threads", lines_of(report).get(f"libraries/{own}"), 128 * MIB)
        report = after("known_end_context()")
        rig.expect("after the context's end", lines_of(report).get(f"libraries/{own}"), 70 * MIB)
        rig.expect("pinned memory after the context's end", lines_of(report, "cpu"), {})
        report = after("known_allocate_from_host_pool()")
        rig.expect("a host pool", lines_of(report, "cpu").get(f"pinned/{own}"), 8 * MIB)
    return "exact for each kind, from 16 threads, and after the context's end"


@check
def nvml(rig: Rig) -> str:
    """NVML's total, and the list of processes."""
    with rig.serve("known_program") as child:
        require("the failing line", child.ask("KNOWN.known_allocate()"), 0)
        report = rig.report(child)
        rig.expect_all_known(report, but="")
        lines = lines_of(report)
        gpus = rig.json("gpu")["gpus"]
        listed = [p["bytes"] for g in gpus for p in g["processes"] if p["pid"] == child.process.pid]
        rig.expect("the listing", listed, [lines["total"]])
    return f"{(lines['remainder'] or 0) / MIB:.0f} MiB of context and remainder"


@check
def allocator(rig: Rig) -> str:
    """PyTorch's pool, against memory_allocated, memory_reserved and memory_snapshot."""
    foreseen = None
    count = 0
    with rig.serve("torch_states") as child:
        while state := child.ask("next_state()"):
            count += 1
            report = rig.report(child)
            rig.expect_all_known(report)
            if count == 1:
                rig.keep_snapshot(child, "filled")
            pools = {each["device"]: each["pool"] for each in report["devices"] if each["pool"]}
            for device, wanted in state["pools"].items():
                found = {name: pools.get(device, {}).get(name) for name in wanted}
                rig.expect(f"{state['name']}, {device}", found, wanted)
            for line, size in state.get("lines", {}).items():
                rig.expect(line, lines_of(report).get(line, 0), size)
            pool = pools["cuda:0"]
            if foreseen is not None:
                rig.expect(f"foreseen for {state['name']}", foreseen, pool["reserved_bytes"])
            field = state.get("foresees")
            foreseen = None if field is None else pool["reserved_bytes"] - pool[field]
        version = child.ask("torch.__version__")
    return f"torch {version}: exact in {count} states, as is what empty_cache() would return"


def _expect_bfc_pools(rig: Rig, child: Child, report: dict[str, Any]) -> None:
    for device, wanted in child.ask("pools()").items():
        (account,) = [each for each in report["devices"] if each["device"] == device]
        found = {name: sum(pool[name] for pool in account["bfc_pools"]) for name in wanted}
        rig.expect(f"the pool of {device}", found, wanted)


@check
def jax(rig: Rig) -> str:
    """JAX's arrays on each device, against their shards, and its pools."""
    rig.need("jax")
    with rig.serve("jax_program", XLA_PYTHON_CLIENT_MEM_FRACTION="0.1") as child:
        require("JAX's platform", child.ask("PLATFORM"), "gpu")
        rig.keep_snapshot(child, "jax")
        tensors = rig.report(child, "tensors", "--all")
        found: Counter[str] = Counter()
        for row in tensors["buffers"]:
            if row["type"] != "ndarray" and row["bytes"] >= MIB:
                found[row["device"]] += row["bytes"]
        wanted = child.ask("live_bytes()")
        rig.expect("the arrays' bytes", {name: found[name] for name in wanted}, wanted)
        rig.expect("the devices", sorted(found), sorted(wanted))
        report = rig.report(child)
        rig.expect_all_known(report)
        rig.expect("the leaked bytes", lines_of(report).get("pool/leaked"), 8 * MIB)
        _expect_bfc_pools(rig, child, report)
    return f"exact: {sum(wanted.values()):,} bytes"


@check
def tensorflow(rig: Rig) -> str:
    """The device of TensorFlow's tensors and variables, and its pools."""
    rig.need("tensorflow")
    with rig.serve("tensorflow_program", TF_FORCE_GPU_ALLOW_GROWTH="true") as child:
        rig.keep_snapshot(child, "tensorflow")
        rows = rig.report(child, "tensors", "--all")["buffers"]
        found = {str(row["bytes"] // MIB): row["device"] for row in rows if row["bytes"] >= MIB}
        rig.expect("the device of each size", found, child.ask("DEVICES"))
        _expect_bfc_pools(rig, child, rig.report(child))
    return "exact for a tensor, a variable and a pinned tensor"


@check
def cupy(rig: Rig) -> str:
    """CuPy's arrays and pool, against the pool's own counts."""
    rig.need("cupy")
    with rig.serve("cupy_program") as child:
        lines = lines_of(rig.report(child))
        rig.expect("the arrays' bytes", lines.get("pool/in_use"), child.ask("POOL.used_bytes()"))
        rig.expect("the pool", lines.get("pool"), child.ask("POOL.total_bytes()"))
    return f"exact: {lines['pool']:,} bytes"


@check
def out_of_memory(rig: Rig) -> str:
    """`unpin run --on-oom` on a full device."""
    report = rig.launch("run", "--on-oom --cupti", "oom_program.py")["gpu"]
    rig.expect_all_known(report)
    holder = report["devices"][0]["holders"][0]
    rig.expect("the holder", holder["label"], "evaluate() local outputs")
    rig.expect("those with a grad_fn", holder["with_grad_fn"], holder["repeats"])
    first = report.get("first", {}).get("out_of_memory", {})
    rig.expect("the first error", first.get("type"), "torch.OutOfMemoryError")
    return str(holder["description"])


@check
def attach(rig: Rig) -> str:
    """Captures while a model trains."""
    pauses = []
    with rig.serve("training_program") as child:
        child.ask("train_for_ever()")
        for _ in range(CAPTURES):
            report = rig.report(child)
            rig.expect_all_known(report)
            pauses.append(report["process"]["paused_ms"])
        steps = child.ask("STEPS[0]")
        deadline = time.monotonic() + 30
        while child.ask("STEPS[0]") == steps:
            if time.monotonic() > deadline:
                raise Mismatch("training stopped")
            time.sleep(0.01)
    return f"{CAPTURES} captures add up; the median pause is {statistics.median(pauses):.0f} ms"


@check
def overhead(rig: Rig) -> str:
    """What the ledger adds to a training step. The two programs take turns."""
    with (
        rig.serve("training_program", ledger=False) as plain,
        rig.serve("training_program") as traced,
    ):
        rounds = [[each.ask("seconds_per_step()") for each in (plain, traced)] for _ in range(9)]
        rig.expect_all_known(rig.report(traced))
    without, with_ledger = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
    added = with_ledger / without - 1
    result = f"{added:+.2%} on a step of {without * 1000:.2f} ms"
    if added >= 0.01:
        raise Mismatch(f"{result}, where the aim is under 1%")
    return result


def _diagnose(rig: Rig, program: Path, expected: dict[str, Any]) -> str | None:
    with rig.start(program, LEAK_DEVICE="cuda") as child:
        try:
            while not child.read_line().startswith("READY"):
                pass
            findings = rig.report(child, "leaks")["findings"]
            if expected["kind"] == "none":
                leaks = [f for f in findings if f["verdict"] == "leak" and f["bytes"] >= MIB]
                require("leaks", len(leaks), 0)
                return None
            require("the kind", [each["kind"] for each in findings[:1]], [expected["kind"]])
            first = findings[0]
            require("the device", first["devices"][0]["device"], "cuda:0")
            wanted = expected["pinned_bytes"]
            if abs(first["bytes"] - wanted) > expected.get("tolerance", 0.02) * wanted:
                require("the bytes", first["bytes"], wanted)
            edges = " ".join(edge["label"] for edge in first["fixes"][0]["edges"])
            words = expected.get("edge_any_of") or expected.get("edge_all_of")
            if words and not any(word in edges for word in words):
                require("the edges", edges, words)
        except Mismatch as mismatch:
            return f"{program.stem}: {mismatch}"
    return None


@check
def corpus(rig: Rig) -> str:
    """The programs with known leaks, with LEAK_DEVICE=cuda."""
    folder = HERE.parent / "leaks"
    cases = {
        folder / f"{name}.py": expected
        for name, expected in json.loads((folder / "expected.json").read_text()).items()
        if expected["needs"] == ["torch"]
        and re.search(r"\bDEVICE\b", (folder / f"{name}.py").read_text())
    }
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        wrong = list(filter(None, pool.map(lambda case: _diagnose(rig, *case), cases.items())))
    if wrong:
        raise Mismatch(f"{len(wrong)} of {len(cases)} are wrong: " + "; ".join(wrong))
    return f"all {len(cases)} are right"
