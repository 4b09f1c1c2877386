"""The checks of the verbs that are not only for GPUs, on programs that use one."""

from __future__ import annotations

from rig import MIB, Rig, check


@check
def growth(rig: Rig) -> str:
    """`unpin fix`, and so `run`, on a leak at each step."""
    finding = rig.launch("fix", "--at step", "leaking_program.py")["findings"][0]
    rig.expect("the device", finding["devices"][0]["device"], "cuda:0")
    rig.expect("the bytes at each step", finding["bytes_per_step"], 8 * MIB)
    rig.expect("the edge", "HISTORY" in finding["fixes"][0]["edges"][0]["label"], True)
    rig.expect("the confidence", finding["confidence"], "proven")
    return "8 MiB a step, and a patch that passed its trial"


@check
def peak(rig: Rig) -> str:
    """`unpin run --peak`, against max_memory_allocated."""
    report = rig.launch("run", "--peak", "leaking_program.py")
    found = report["peak"]
    rig.expect("the peak", (found["device"], found["bytes"]), ("cuda:0", int(report["printed"])))
    fixes = [(it["edges"][0]["label"], it["lowers_peak_bytes"]) for it in found["fixes"]]
    rig.expect("the first fix", fixes[:1], [("step() local scratch", 256 * MIB)])
    return f"exact: {found['bytes'] // MIB} MiB, with the variable that lowers it"


@check
def host_memory(rig: Rig) -> str:
    """`unpin memory` on a process with the driver's mappings and pinned memory."""
    with rig.serve("pool_program") as child:
        child.ask("fragment(), pin()")
        report = rig.report(child, "memory")
    share = abs(report["unexplained_bytes"]) / report["resident_bytes"]
    rig.expect("more than 5% unexplained", share > 0.05, False)
    return f"{share:.1%} of {report['resident_bytes'] // MIB} MiB is unexplained"
