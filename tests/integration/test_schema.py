"""Real reports of every verb, held against resources/schemas/report.schema.json."""

import json
import os
import re
import signal

import jsonschema_rs
import pytest
from schemas import PUBLISHED, assert_described, validator
from simulated_gpu import rig_in, simulated
from support import (
    LEAKING_REPRO,
    PYTHONS,
    ROOT,
    TWO_LEAKS,
    Script,
    lldb,
    report,
    unpin,
    write_repro,
)

DATA = ROOT / "tests/data"
TENSORS = DATA / "version-1-tensors.unpin"


def described(verb, *arguments, **options):
    done = unpin(verb, "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return assert_described(verb, json.loads(done.stdout))


def test_it_is_a_schema_and_has_every_verb():
    jsonschema_rs.meta.validate(PUBLISHED)
    without_report = {"help", "lldb", "vscode", "completion", "manual"}
    verbs = set(re.findall(r"^  ([a-z-]+)  ", unpin("help").stdout, re.M)) - without_report
    assert {each["$ref"].removeprefix("#/$defs/") for each in PUBLISHED["anyOf"]} == verbs


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from objects_in(each)


@pytest.mark.parametrize(
    ("verb", "file"), [("leaks", TENSORS), ("gpu", DATA / "version-2-gpu.unpin")]
)
def test_a_new_field_is_allowed_anywhere_but_does_not_pass_these_tests(verb, file):
    answer = report(verb, file)
    for each in list(objects_in(answer)):
        each["new"] = 1
        assert validator(verb).is_valid(answer)
        assert not validator(verb, strict=True).is_valid(answer), each
        del each["new"]


def test_a_missing_or_mistyped_field_does_not_pass():
    answer = report("leaks", TENSORS)
    answer["findings"][0]["bytes"] = "4 MiB"
    del answer["findings"][1]["fixes"][0]["advice"]
    assert not validator("leaks").is_valid(answer)
    assert [error.instance_path for error in validator("leaks_of_process").iter_errors(answer)] == [
        ["findings", 0, "bytes"],
        ["findings", 1, "fixes", 0],
    ]


@pytest.mark.parametrize("file", sorted(DATA.glob("*.unpin")), ids=lambda file: file.stem)
def test_the_verbs_on_a_file(file):
    findings = described("leaks", file, "--all")["findings"]
    assert described("tensors", file)["buffers"]
    assert described("why", file, findings[0]["signature"])["findings"]
    described("gpu", file)


def test_the_verbs_on_a_process(tmp_path):
    with Script(tmp_path, TWO_LEAKS) as script:
        pid = ("--pid", script.pid)
        assert described("leaks", *pid)["findings"]
        holders = described("why", *pid, "Session")["holders"]
        assert {holder["strength"] for holder in holders} == {"strong", "weak"}
        assert described("what-if", *pid, "OPEN", "BY_ID")["frees_buffers"] == 3
        described("snapshot", *pid, "-o", tmp_path / "x.unpin")
        described("export", *pid, "-o", tmp_path / "x.md")
        assert described("watch", *pid, "--every", "0.01", "--steps", 1)["warnings"]
        checks = described("doctor", *pid, env={"PATH": str(tmp_path)})["checks"]
        assert {check["ok"] for check in checks} == {True, False}


def test_view():
    viewer = described("view", TENSORS, env={"QT_QPA_PLATFORM": "offscreen"})["viewer_pid"]
    os.kill(viewer, signal.SIGKILL)


def test_run_and_diff(tmp_path):
    program = ("--", PYTHONS[0], write_repro(tmp_path, LEAKING_REPRO))
    answer = described("run", "--at", "step", "--steps", 2, "--prove", "--save", tmp_path, *program)
    assert answer["proofs"]
    assert answer["findings"][0]["trend"] == "every_step"
    assert described("diff", tmp_path)["steps"][-1]["changes"]
    assert "process" not in described("run", "--on-oom", *program)


def test_steps_in_lldb(tmp_path):
    lldb(
        f"unpin run --at step --json -o '{tmp_path}/run' -- "
        f"'{PYTHONS[-1]}' '{write_repro(tmp_path, LEAKING_REPRO)}'",
        f"unpin step --json -o '{tmp_path}/step'",
        f"unpin steps --json -o '{tmp_path}/steps'",
        folder=tmp_path,
    )
    for verb in ("run", "step", "steps"):
        assert assert_described(verb, json.loads((tmp_path / verb).read_text()))["steps"]


def test_the_reports_on_a_gpu(tmp_path):
    source = """
        import ctypes, os
        def step():
            ctypes.CDLL(os.environ["KNOWN_LIBRARY"]).known_churn(3, 1)
        for _ in range(3):
            step()
    """
    program, gpu = ("--", PYTHONS[0], write_repro(tmp_path, source)), simulated(tmp_path)
    assert described("run", "--cupti", *program, env=gpu)["gpu"]["devices"]
    assert described("run", "--cupti", "--at", "step", *program, env=gpu)["gpu_changes"]
    with rig_in(tmp_path, PYTHONS[0]).serve("known_program") as child:
        assert child.ask("KNOWN.known_allocate()") == 0
        assert described("gpu", env=gpu)["gpus"][0]["processes"]
