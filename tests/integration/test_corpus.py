"""Programs with known leaks: the first finding and its first fix must be the known ones."""

import json
import re
from pathlib import Path

import pytest
from support import LEAKS, MIB, TORCHES, Program, labels

EXPECTED = json.loads((LEAKS / "expected.json").read_text())
CASES = [
    (name, torch)
    for name, expected in EXPECTED.items()
    for torch in TORCHES
    if torch == "new" or expected.get("on_old_torch", True)
]


def diagnose(name, torch, *flags):
    with Program(TORCHES[torch], "-W", "ignore", LEAKS / f"{name}.py", *flags) as program:
        return program.report()["findings"]


def mentions(texts, name):
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for text in texts)


def is_culprit_line(site):
    return "# CULPRIT" in Path(site["file"]).read_text().splitlines()[site["line"] - 1]


@pytest.mark.parametrize(("name", "torch"), [c for c in CASES if EXPECTED[c[0]]["kind"] != "none"])
def test_names_the_guilty_edge(name, torch):
    expected = EXPECTED[name]
    finding = diagnose(name, torch)[0]
    fix, edges = finding["fixes"][0], labels(finding)
    pinned = pytest.approx(expected["pinned_bytes"], rel=0.02)

    assert finding["kind"] == expected["kind"]
    assert finding["verdict"] == expected.get(
        "verdict", "suspect" if expected["kind"] == "retained" else "leak"
    )
    assert finding["bytes"] == pinned
    assert fix["frees_bytes"] == pinned
    assert len(edges) <= 3
    assert all(mentions(edges, word) for word in expected.get("edge_all_of", []))
    assert any(
        mentions(edges, word) for word in expected.get("edge_any_of", expected.get("edge_all_of"))
    )
    assert not any(mentions(edges, word) for word in expected.get("must_not_blame", []))
    assert expected.get("advice", "") in fix["advice"]
    if expected.get("names_its_line", True):
        assert any(map(is_culprit_line, fix["sites"][:3]))


@pytest.mark.parametrize("name", EXPECTED)
def test_the_fixed_program_has_no_leak(name):
    findings = diagnose(name, "new", "--fixed")
    assert [f for f in findings if f["verdict"] == "leak" and f["bytes"] >= MIB] == []
