"""Each check holds unpin against another witness, and returns what it measured."""

from __future__ import annotations

import json
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rig import HERE, MIB, Mismatch, Rig, expect, lines_of


def expect_all_known(report: dict[str, Any], but: str = "NVML") -> None:
    """In a container NVML may not know the process, which `nvml` alone holds against it."""
    expect("unknown", [gap for gap in report["unknown"] if gap["source"] != but], [])


def ledger(rig: Rig) -> str:
    """The ledger, against a library with known allocations."""
    own = "libknown.so"
    with rig.serve("known_program") as child:

        def after(call: str) -> dict[str, Any]:
            expect(f"the failing line in {call}", child.ask(f"KNOWN.{call}"), 0)
            report = rig.report(child)
            expect_all_known(report)
            return report

        report = after("known_allocate()")
        expect("device memory", lines_of(report).get(f"libraries/{own}"), 96 * MIB)
        expect("managed memory", lines_of(report).get(f"managed/{own}"), 4 * MIB)
        expect("pinned memory", lines_of(report, "cpu").get(f"pinned/{own}"), 3 * MIB)
        expect("registered memory", lines_of(report, "cpu").get(f"registered/{own}"), MIB)
        report = after("known_churn(16, 500)")
        expect("after 16 threads", lines_of(report).get(f"libraries/{own}"), 128 * MIB)
        report = after("known_end_context()")
        expect("after the context's end", lines_of(report).get(f"libraries/{own}"), 70 * MIB)
        expect("pinned memory after the context's end", lines_of(report, "cpu"), {})
    return "exact for each kind, from 16 threads, and after the context's end"


def nvml(rig: Rig) -> str:
    """NVML's total, and the list of processes."""
    with rig.serve("known_program") as child:
        expect("the failing line", child.ask("KNOWN.known_allocate()"), 0)
        report = rig.report(child)
        expect_all_known(report, but="")
        lines = lines_of(report)
        gpus = json.loads(rig.unpin("gpu", "--json").stdout)["gpus"]
        listed = [p["bytes"] for g in gpus for p in g["processes"] if p["pid"] == child.process.pid]
        expect("the listing", listed, [lines["total"]])
    return f"{(lines['remainder'] or 0) / MIB:.0f} MiB of context and remainder"


def allocator(rig: Rig) -> str:
    """PyTorch's pool, against memory_allocated, memory_reserved and memory_snapshot."""
    foreseen = None
    count = 0
    with rig.serve("torch_states") as child:
        while state := child.ask("next_state()"):
            count += 1
            report = rig.report(child)
            expect_all_known(report)
            pools = {each["device"]: each["pool"] for each in report["devices"] if each["pool"]}
            for device, wanted in state["pools"].items():
                found = {name: pools.get(device, {}).get(name) for name in wanted}
                expect(f"{state['name']}, {device}", found, wanted)
            for line, size in state.get("lines", {}).items():
                expect(line, lines_of(report).get(line, 0), size)
            pool = pools["cuda:0"]
            if foreseen is not None:
                expect(f"foreseen for {state['name']}", foreseen, pool["reserved_bytes"])
            field = state.get("foresees")
            foreseen = None if field is None else pool["reserved_bytes"] - pool[field]
        version = child.ask("torch.__version__")
    return f"torch {version}: exact in {count} states, as is what empty_cache() would return"


def jax(rig: Rig) -> str:
    """JAX's arrays, against jax.live_arrays, and its pool."""
    with rig.serve("jax_program", XLA_PYTHON_CLIENT_MEM_FRACTION="0.1") as child:
        rows = rig.report(child, "tensors", "--all")["buffers"]
        found = sum(row["bytes"] for row in rows if row["type"] == "ArrayImpl")
        expect("the arrays' bytes", found, child.ask("live_bytes()"))
        expect("JAX's platform", child.ask("PLATFORM"), "gpu")
        lines = lines_of(rig.report(child))
        expect("the leaked bytes", lines.get("pool/leaked"), 8 * MIB)
        expect("the pool", lines.get("pool"), child.ask("pool_bytes()"))
    return f"exact: {found:,} bytes"


def cupy(rig: Rig) -> str:
    """CuPy's arrays and pool, against the pool's own counts."""
    with rig.serve("cupy_program") as child:
        lines = lines_of(rig.report(child))
        expect("the arrays' bytes", lines.get("pool/in_use"), child.ask("POOL.used_bytes()"))
        expect("the pool", lines.get("pool"), child.ask("POOL.total_bytes()"))
    return f"exact: {lines['pool']:,} bytes"


def out_of_memory(rig: Rig) -> str:
    """`unpin run --on-oom` on a full device."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "report.json")
        options = ("--on-oom", "--cupti", "--json", "--output", output, "--save", folder)
        done = rig.unpin("run", *options, "--", rig.python, HERE / "oom_program.py")
        if not output.exists():
            raise Mismatch(done.stderr.strip())
        report = json.loads(output.read_text())["gpu"]
    expect_all_known(report)
    holder = report["devices"][0]["holders"][0]
    expect("the holder", holder["label"], "evaluate() local outputs")
    expect("those with a grad_fn", holder["with_grad_fn"], holder["repeats"])
    return str(holder["description"])


def attach(rig: Rig, times: int = 10) -> str:
    """Captures while a model trains."""
    pauses = []
    with rig.serve("training_program") as child:
        child.ask("train_for_ever()")
        for _ in range(times):
            report = rig.report(child)
            expect_all_known(report)
            pauses.append(report["process"]["paused_ms"])
        steps = child.ask("STEPS[0]")
        deadline = time.monotonic() + 30
        while child.ask("STEPS[0]") == steps:
            if time.monotonic() > deadline:
                raise Mismatch("training stopped")
            time.sleep(0.01)
    return f"{times} captures add up; the median pause is {statistics.median(pauses):.0f} ms"


def overhead(rig: Rig) -> str:
    """What the ledger adds to a training step. The two programs take turns."""
    with (
        rig.serve("training_program", ledger=False) as plain,
        rig.serve("training_program") as traced,
    ):
        rounds = [[each.ask("seconds_per_step()") for each in (plain, traced)] for _ in range(9)]
        expect_all_known(rig.report(traced))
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
                expect("leaks", len(leaks), 0)
                return None
            expect("the kind", [each["kind"] for each in findings[:1]], [expected["kind"]])
            first = findings[0]
            expect("the device", first["devices"][0]["device"], "cuda:0")
            wanted = expected["pinned_bytes"]
            if abs(first["bytes"] - wanted) > expected.get("tolerance", 0.02) * wanted:
                expect("the bytes", first["bytes"], wanted)
            edges = " ".join(edge["label"] for edge in first["fixes"][0]["edges"])
            words = expected.get("edge_any_of") or expected.get("edge_all_of")
            if words and not any(word in edges for word in words):
                expect("the edges", edges, words)
        except Mismatch as mismatch:
            return f"{program.stem}: {mismatch}"
    return None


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


CHECKS = (ledger, nvml, allocator, jax, cupy, out_of_memory, attach, overhead, corpus)
