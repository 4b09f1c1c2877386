"""Programs with known leaks: the first finding and its first fix must be the known ones."""

import json
import re
from pathlib import Path

import pytest
from support import JAX, LEAKS, MIB, ON_OLD_TORCH_TOO, TENSORFLOW, TORCHES, Program, labels

EXPECTED = json.loads((LEAKS / "expected.json").read_text())
INTERPRETERS = {**TORCHES, "tensorflow": TENSORFLOW, "jax": JAX}


def environments_of(name):
    """The first is the newest."""
    expected = EXPECTED[name]
    others = [library for library in ("tensorflow", "jax") if library in expected["needs"]]
    return others or ["new", "old"][: 1 + expected.get("on_old_torch", True)]


LEAKING = [
    pytest.param(name, each, marks=ON_OLD_TORCH_TOO if each == "old" else [])
    for name in EXPECTED
    if EXPECTED[name]["kind"] != "none"
    for each in environments_of(name)
]


def diagnose(name, environment, *flags):
    with Program(
        INTERPRETERS[environment], "-W", "ignore", LEAKS / f"{name}.py", *flags
    ) as program:
        return program.report()["findings"]


def mentions(texts, name):
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for text in texts)


def is_culprit_line(site):
    return "# CULPRIT" in Path(site["file"]).read_text().splitlines()[site["line"] - 1]


@pytest.mark.parametrize(("name", "environment"), LEAKING)
def test_names_the_guilty_edge(name, environment):
    expected = EXPECTED[name]
    finding = diagnose(name, environment)[0]
    fix, edges = finding["fixes"][0], labels(finding)
    pinned = pytest.approx(expected["pinned_bytes"], rel=expected.get("tolerance", 0.02))

    assert finding["kind"] == expected["kind"]
    assert finding["verdict"] == expected.get(
        "verdict", "suspect" if expected["kind"] == "retained" else "leak"
    )
    assert (finding["known_leak"] or {}).get("id") == expected.get("known_leak")
    assert finding["bytes"] == pinned
    assert fix["frees_bytes"] == pinned
    assert expected.get("advice", "") in fix["advice"]
    if expected["kind"] == "refcount":
        assert edges == []
        return
    assert len(edges) <= 3
    assert all(mentions(edges, word) for word in expected.get("edge_all_of", []))
    assert any(
        mentions(edges, word) for word in expected.get("edge_any_of", expected.get("edge_all_of"))
    )
    assert not any(mentions(edges, word) for word in expected.get("must_not_blame", []))
    if expected.get("names_its_line", True):
        assert any(map(is_culprit_line, fix["sites"][:3]))


FIXED = [
    pytest.param(
        name, environments_of(name)[0], marks=[] if case["kind"] == "none" else pytest.mark.slow
    )
    for name, case in EXPECTED.items()
]


@pytest.mark.parametrize(("name", "environment"), FIXED)
def test_the_fixed_program_has_no_leak(name, environment):
    findings = diagnose(name, environment, "--fixed")
    # One snapshot never calls what is reachable a leak, so a suspect must fail the test too.
    assert [f for f in findings if f["verdict"] != "held" and f["bytes"] >= MIB] == []
