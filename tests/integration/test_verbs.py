import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest
from support import MIB, TWO_LEAKS, UNPIN, Script, labels, report, unpin, without_edits

VERBS = ["leaks", "tensors", "why", "what-if", "snapshot", "export"]


def test_check_fails_only_on_a_leak_above_the_threshold(leaking):
    def status(*flags):
        return unpin("leaks", "--pid", leaking.pid, *flags).returncode

    assert status() == 0
    assert status("--check") == 1
    assert status("--check", "--min-bytes", "5 MiB") == 0
    assert status("--check", "--min-bytes", "5M", "--all") == 0
    leaking.ask("gc.collect()")
    assert status("--check") == 0


def test_leaks_has_the_fields_of_the_contract(leaking):
    found = leaking.report()
    cycle, sessions = found["findings"]
    assert (found["schema"], found["warnings"]) == (1, [])
    assert found["devices"] == [
        {"device": "cpu", "bytes": 7 * MIB, "buffers": 4, "leaked_bytes": 4 * MIB}
    ]
    assert [cycle[key] for key in ("kind", "verdict", "instances", "bytes")] == [
        "cycle",
        "leak",
        1,
        4 * MIB,
    ]
    assert [sessions[key] for key in ("kind", "verdict", "instances")] == ["retained", "suspect", 3]
    assert sorted(labels(sessions)) == ["__main__.BY_ID[*]", "__main__.OPEN[*]"]


def test_signatures_are_the_same_in_another_run(leaking, python, tmp_path_factory):
    with Script(tmp_path_factory.mktemp("again"), TWO_LEAKS, python) as again:
        first, second = ([f["signature"] for f in s.report()["findings"]] for s in (leaking, again))
    assert first == second


def test_output_goes_to_the_file_and_nowhere_else(leaking, tmp_path):
    done = unpin(
        "tensors", "--pid", leaking.pid, "--json", "--limit", 1, "--output", tmp_path / "ü b.json"
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    found = json.loads((tmp_path / "ü b.json").read_text())
    assert [buffer["kind"] for buffer in found["buffers"]] == ["cycle"]
    assert found["folded"] == {"buffers": 3, "bytes": 3 * MIB}


def test_why_an_address_lists_strong_and_weak_holders(leaking):
    address = leaking.ask("id(OPEN[0])")
    for spelling in (address, hex(address)):
        answer = leaking.report("why", spelling)
        holders = {(h["holder"]["description"], h["strength"]) for h in answer["holders"]}
        assert holders == {("list[3]", "strong"), ("dict[3]", "strong"), ("ReferenceType", "weak")}
        assert len(answer["findings"][0]["traces"]) == 2


def test_why_a_type(leaking):
    for spelling in ("Session", "__main__.Session"):
        answer = leaking.report("why", spelling)
        assert answer["objects"] == 3
        assert sorted(labels(answer["findings"][0])) == ["__main__.BY_ID[*]", "__main__.OPEN[*]"]


def test_why_a_finding(leaking):
    signature = leaking.report()["findings"][0]["signature"]
    for spelling in ("1", "#1", signature):
        text = unpin("why", "--pid", leaking.pid, spelling).stdout
        assert "function retrying.<locals>.retry  captures batch" in text


def test_what_if_agrees_with_really_cutting(leaking):
    assert leaking.report("what-if", "__main__.OPEN[*]")["frees_bytes"] == 0
    predicted = leaking.report("what-if", "__main__.OPEN[*]", "BY_ID")["frees_bytes"]
    leaking.ask("OPEN.clear(), BY_ID.clear()")
    assert predicted == 7 * MIB - leaking.report()["devices"][0]["bytes"] == 3 * MIB


def test_every_label_that_leaks_prints_can_be_given_to_what_if(leaking):
    fixes = [fix for finding in leaking.report()["findings"] for fix in finding["fixes"]]
    assert len(fixes) >= 3
    for fix in fixes:
        answer = leaking.report("what-if", *(edge["label"] for edge in fix["edges"]))
        assert answer["frees_bytes"] == fix["frees_bytes"]


def test_what_if_takes_findings_for_their_first_fixes(leaking):
    cycle, sessions = leaking.report()["findings"]
    assert leaking.report("what-if", "#2")["frees_bytes"] == sessions["bytes"]
    assert leaking.report("what-if", "#2", cycle["signature"])["frees_bytes"] == 7 * MIB
    for name, message in [("#999", "no finding #999"), ("2", "give '#2'")]:
        done = unpin("what-if", "--pid", leaking.pid, name)
        assert done.returncode == 2 and message in done.stderr


def test_what_if_says_when_it_reads_a_number_as_a_label(tmp_path):
    source = "class Layers: pass\nMODEL = Layers()\nsetattr(MODEL, '1', big())\n"
    with Script(tmp_path, source) as script:
        answer = script.report("what-if", "1")
    assert answer["frees_bytes"] == MIB
    assert "give '#1'" in answer["warnings"][0]


@pytest.mark.parametrize(("module", "status"), [("json", 0), ("__main__", 1)])
def test_dead_classes_of_a_library_fail_the_check_only_as_they_grow(module, status, tmp_path):
    source = f"""
        def step():
            for _ in range(2000):
                type("Made", (), {{"__module__": "{module}"}})
    """
    files = [tmp_path / f"{step}.unpin" for step in range(3)]
    with Script(tmp_path, source) as script:
        for file in files:
            script.ask("step()")
            script.report("snapshot", "-o", file)
    assert unpin("leaks", files[0], "--check").returncode == status
    assert unpin("diff", *files, "--check").returncode == 1


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("dot", b"digraph"), ("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")],
)
def test_export_writes_each_format(suffix, start, leaking, tmp_path):
    by_name, by_flag = tmp_path / f"graph.{suffix}", tmp_path / "graph"
    assert leaking.report("export", "-o", by_name)["file_bytes"] == by_name.stat().st_size
    leaking.report("export", "-o", by_flag, "--format", suffix)
    assert by_name.read_bytes().startswith(start)
    assert by_flag.read_bytes().startswith(start)


def svg_texts(svg):
    elements = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [element.text.replace("\xa0", " ").strip() for element in elements]


def test_the_picture_marks_the_cut_and_gives_the_bytes(leaking):
    texts = svg_texts(
        unpin("export", "--pid", leaking.pid, "--format", "svg", "--finding", 1).stdout
    )
    assert {"✂ captures retry", "captures batch", "4.0 MiB on cpu"} <= set(texts)
    assert not any("Session" in text for text in texts)


def test_hostile_names_stay_text(tmp_path):
    name = 'a"b\\N<i>&lt;{|}\x1b[31m\n\x00\udc80\u202e模'
    shown = r'a"b\N<i>&lt;{|}\x1b[31m\x0a\x00\udc80\u202e模'
    source = f"""
    class Job: pass
    Job.__qualname__ = "x" * 20000
    job = Job(); job.me = job
    vars(job)[{name!a}] = big()
    del job
    """
    with Script(tmp_path, source) as script:
        text = unpin("leaks", "--pid", script.pid).stdout
        finding = script.report()["findings"][0]
        svg = unpin("export", "--pid", script.pid, "--format", "svg").stdout
    assert "." + shown in text
    assert text.replace("\n", "").isprintable()
    assert finding["traces"][0]["path"][0]["edge"] == "." + shown
    assert max(len(edge["label"]) for fix in finding["fixes"] for edge in fix["edges"]) <= 160
    assert "." + shown in svg_texts(svg)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals_only(no_color, coloured, leaking):
    assert "\x1b" not in unpin("leaks", "--pid", leaking.pid).stdout
    controller, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(
        [UNPIN, "what-if", "--pid", str(leaking.pid), "OPEN"],
        stdout=terminal,
        env=environment,
        check=True,
    )
    assert (b"\x1b[1;31m" in os.read(controller, 4096)) == coloured


def test_help_covers_every_verb():
    overview = unpin("help").stdout
    for verb in VERBS:
        assert f"  {verb} " in overview
        assert f"unpin {verb} SOURCE" in unpin("help", verb).stdout
        assert unpin(verb, "--help").stdout == unpin("help", verb).stdout


def test_a_report_from_a_file_equals_the_live_one(leaking, tmp_path):
    leaking.report("snapshot", "-o", tmp_path / "x.unpin")
    live = leaking.report()["findings"]
    leaking.process.kill()
    leaking.path.unlink()
    assert without_edits(report("leaks", tmp_path / "x.unpin")["findings"]) == without_edits(live)


def test_output_to_standard_output_keeps_the_log_behind_it(leaking, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        subprocess.run(
            [UNPIN, "leaks", "-p", str(leaking.pid), "-o", "/dev/stdout"], stdout=stream, check=True
        )
    assert log.read_text().startswith("earlier\nFound 1 leak")
