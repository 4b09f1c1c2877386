"""The suppressions file, and the known leaks of libraries."""

import json
import sys
import textwrap

import pytest
from schemas import assert_described
from support import (
    LEAKING_REPRO,
    PYTHONS,
    ROOT,
    TWO_LEAKS,
    UNPIN,
    Script,
    assert_error,
    labels,
    lldb,
    report,
    run,
    unpin,
    write_repro,
)


def entry(reason="it is accepted", **what):
    fields = {**what, "reason": reason}
    return "[[suppress]]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in fields.items())


def accepting(folder, *entries):
    (folder / "accepted.toml").write_text("".join(entries))
    return "--suppressions", folder / "accepted.toml"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-leaks")
    with Script(folder, TWO_LEAKS) as script:
        script.report("snapshot", "-o", folder / "now.unpin")
    return folder / "now.unpin"


def test_a_failed_check_gives_the_signature_that_suppresses_it(snapshot, tmp_path):
    failed = unpin("leaks", snapshot, "--check")
    signature = failed.stdout.partition("Signatures, for --suppressions: #1 ")[2][:8]
    options = accepting(tmp_path, entry("freed by the\nnext collection", signature=signature))
    done = unpin("leaks", snapshot, "--check", *options)
    assert (failed.returncode, done.returncode) == (1, 0)
    assert (
        "#1 SUPPRESSED leak  4.0 MiB on cpu · retry captures retry\n"
        f"   Suppressed by {options[1]}:1: freed by the next collection\n\n#2 SUSPECT"
    ) in done.stdout
    assert "No leak but what is suppressed." in done.stdout
    unfolded = unpin("leaks", snapshot, "--all", *options).stdout
    assert "Suppressed by" in unfolded
    assert "✂ captures retry" in unfolded


def test_exports_show_what_is_suppressed(snapshot, tmp_path):
    options = accepting(tmp_path, entry("freed <soon>", edge="* captures retry"))
    assert_described("leaks", report("leaks", snapshot, *options))
    alerts, everything, page, text = (
        unpin("export", snapshot, "--format", *words.split(), *options).stdout
        for words in ("sarif", "sarif --all", "html", "md")
    )
    assert [each["ruleId"] for each in json.loads(alerts)["runs"][0]["results"]] == ["retained"]
    assert json.loads(everything)["runs"][0]["results"][0]["suppressions"] == [
        {"kind": "external", "justification": "freed <soon>"}
    ]
    assert "Suppressed: freed &lt;soon&gt;" in page
    assert "Suppressed: freed" in text
    assert "No leak but what is suppressed" in text.splitlines()[0]


def test_json_keeps_all_of_a_suppressed_finding(snapshot, tmp_path):
    options = accepting(tmp_path, entry(edge="* captures retry"), entry(edge="Gone.*"))
    before, after = report("leaks", snapshot), report("leaks", snapshot, *options)
    used, unused = after["suppressions"]
    assert after["findings"] == [
        {**before["findings"][0], "suppressed": True, "suppressed_by": [used]},
        *before["findings"][1:],
    ]
    assert (used["line"], used["matched"], unused["line"], unused["matched"]) == (1, True, 4, False)
    assert after["warnings"] == [
        f"The suppression at {options[1]}:4 (edge Gone.*) matched nothing here."
    ]


@pytest.mark.parametrize(
    ("patterns", "is_suppressed"),
    [
        (["__main__.OPEN[*]", "__main__.BY_ID[*]"], True),
        (["__main__.*"], True),
        (["__main__.OPEN[*]"], False),
        (["OPEN", "BY_ID"], False),
        (["__main__.OPE?[*]", "__main__.BY_I[D][*]"], False),
    ],
)
def test_patterns_must_match_every_holder_whole(snapshot, tmp_path, patterns, is_suppressed):
    options = accepting(tmp_path, *(entry(edge=pattern) for pattern in patterns))
    finding = report("leaks", snapshot, *options)["findings"][1]
    assert sorted(labels(finding)) == ["__main__.BY_ID[*]", "__main__.OPEN[*]"]
    assert finding["suppressed"] == is_suppressed


def test_an_accepted_holder_does_not_hide_a_second_one(tmp_path):
    source = LEAKING_REPRO.replace("KEPT = []", "KEPT, ALSO = [], []").replace(
        "20))", "20)); ALSO.append(KEPT[-1])"
    )
    options = accepting(tmp_path, entry(edge="__main__.KEPT[*]"))
    command = ["--", PYTHONS[0], write_repro(tmp_path, source)]
    done = unpin("run", "--at", "step", "--check", *options, *command)
    assert done.returncode == 1
    assert "since __main__.ALSO[*] holds it too" in done.stdout


@pytest.mark.parametrize(
    ("more", "accepted", "holder"),
    [
        ("pass", "Batch.data", "__main__.KEPT[*]"),
        ("ctypes.pythonapi.Py_IncRef(ctypes.py_object(KEPT[-1]))", "*.KEPT[*]", "native code"),
    ],
)
def test_an_edge_that_leaves_a_holder_out_suppresses_nothing(tmp_path, more, accepted, holder):
    source = f"""
        import ctypes
        KEPT = []
        class Batch:
            def __init__(self):
                self.data = bytearray(2 << 20)
        def step():
            KEPT.append(Batch())
            {more}
        for _ in range(5):
            step()
    """
    options = accepting(tmp_path, entry(edge=accepted))
    command = ["--", PYTHONS[0], write_repro(tmp_path, source)]
    done = unpin("run", "--at", "step", "--check", *options, *command)
    assert done.returncode == 1
    assert f"since {holder} holds it too" in done.stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\n[[suppress]]\nedge = "a"\n', [":2: The entry has no reason"]),
        (entry(edge="a") + entry(" \n", edge="b"), [":4: The entry has no reason"]),
        (entry(), [":1:", "does not say what"]),
        (entry(edge="a", signature="9f2c41d0"), [":1:", "both 'signature' and 'edge'"]),
        (entry(egde="a"), [":2: 'egde' is not a key", "signature, edge, known, reason"]),
        (entry(signature="9f2c"), ["'9f2c' is not a signature"]),
        (entry(signature=12345678), [":2:", "in quotes"]),
        (entry(known="keras"), ["not a known leak", "keras-is-leaf"]),
        ('[suppress]\nedge = "a"\n', [":1:", "[[suppress]]"]),
        ('[[supress]]\nedge = "a"\n', [":1: 'supress'"]),
        ("# as for LeakSanitizer\nleak:retry\n", [":2:", "Write TOML"]),
    ],
)
def test_a_bad_file_is_refused_before_the_program_starts(tmp_path, text, words):
    command = ["--", PYTHONS[0], "-c", "print('started')"]
    assert_error(unpin("run", *accepting(tmp_path, text), *command), "accepted.toml", *words)


def test_files_from_windows_the_environment_and_nowhere(snapshot, tmp_path):
    text = "\ufeff" + entry(edge="retry captures retry").replace("\n", "\r\n")
    (tmp_path / "windows.toml").write_bytes(text.encode())
    (tmp_path / "empty.toml").touch()
    listed = {"UNPIN_SUPPRESSIONS": "empty.toml:windows.toml"}

    def check(*options):
        return unpin("leaks", snapshot, "--check", *options, env=listed, cwd=tmp_path)

    assert check().returncode == 0
    assert check("--suppressions", "empty.toml").returncode == 1
    assert check("--suppressions", "windows.toml", "--suppressions", "empty.toml").returncode == 0
    assert_error(check("--suppressions", "absent.toml"), "absent.toml", "No such file")
    assert_error(check("-o", "windows.toml"), "would replace windows.toml")


def test_every_verb_of_steps_takes_them(tmp_path):
    options = ["--check", *accepting(tmp_path, entry("a replay buffer", edge="*.KEPT[*]"))]
    command = ["--", PYTHONS[0], write_repro(tmp_path, LEAKING_REPRO)]
    saved = tmp_path / "steps"
    with Script(tmp_path, TWO_LEAKS) as script:
        (tmp_path / "cycle.toml").write_text(entry("a replay buffer", edge="retry captures retry"))
        watch = ["--pid", script.pid, "--every", 0.01, "--steps", 2, "--check"]
        watched = unpin("watch", *watch, "--suppressions", tmp_path / "cycle.toml")
    for done in [
        unpin("run", "--at", "step", "--save", saved, *options, *command),
        unpin("diff", saved, *options),
        unpin("merge", saved, *options),
        watched,
    ]:
        assert (done.returncode, done.stderr) == (0, "")
        assert "#1 SUPPRESSED leak" in done.stdout
        assert "a replay buffer" in done.stdout
        assert "but what is suppressed." in done.stdout
    assert unpin("diff", saved, "--check").returncode == 1
    words = " ".join(map(str, options))
    printed = lldb(
        f"unpin run --at step -- {PYTHONS[0]} {command[-1]}",
        f"unpin step 2 {words}",
        f"unpin steps {words}",
        folder=tmp_path,
    )
    assert printed.count("#1 SUPPRESSED leak") == 2
    assert "error:" not in printed


SUITE = """
    import pytest, unpin
    KEPT, OTHER, OWN = [], [], []

    @pytest.mark.no_new_tensors(repeats=2)
    def test_accepted():
        KEPT.append(bytearray(1 << 20))

    @unpin.no_new_tensors(repeats=2)
    def test_new():
        KEPT.append(bytearray(1 << 20))
        OTHER.append(bytearray(1 << 20))

    @unpin.no_new_tensors(repeats=2, suppressions="own.toml")
    def test_own_file():
        OWN.append(bytearray(1 << 20))
"""
PACKAGE = {"PYTHONPATH": str(ROOT / "plugin/python"), "UNPIN_PROGRAM": str(UNPIN)}


def test_pytest_accepts_them_and_sums_them_up(tmp_path):
    accepting(tmp_path, entry("a replay buffer", edge="*.KEPT[*]"), entry(edge="Gone.*"))
    (tmp_path / "own.toml").write_text(entry("only here", edge="*.OWN[*]"))
    (tmp_path / "pytest.ini").write_text("[pytest]\nunpin_suppressions = accepted.toml\n")
    command = [sys.executable, "-m", "pytest", "-p", "unpin.pytest_plugin"]
    suite = write_repro(tmp_path, SUITE, "test_suite.py")
    done = run(*command, "-n", 1, suite, cwd=tmp_path, env=PACKAGE)
    summary = done.stdout.partition("unpin suppressions")[2]
    assert "FAILED test_suite.py::test_new" in summary
    assert "1 failed, 2 passed" in summary
    assert "test_accepted: suppressed leak" in summary
    assert "test_suite.KEPT[*]: a replay buffer" in summary
    assert "test_suite.OWN[*]: only here" in summary
    assert summary.count("matched nothing in these tests") == 1
    assert "accepted.toml:4 (edge Gone.*) matched nothing" in summary
    absent = run(*command, "--unpin-suppressions=absent.toml", suite, cwd=tmp_path, env=PACKAGE)
    assert "There is no suppressions file" in absent.stderr


def test_leaks_in_python_takes_them_even_in_a_rank(tmp_path):
    accepting(tmp_path, entry(edge="Node.me"))
    source = """
        import gc, unpin
        gc.disable()
        class Node: pass
        node = Node()
        node.me, node.data = node, bytearray(4 << 20)
        del node
        print(unpin.leaks(quiet=True).has_leak, unpin.leaks(suppressions="accepted.toml").has_leak)
    """
    rank = {"RANK": "1", "WORLD_SIZE": "2"}
    done = run(PYTHONS[0], write_repro(tmp_path, source), cwd=tmp_path, env=PACKAGE | rank)
    assert "#1 SUPPRESSED leak" in done.stdout
    assert done.stdout.endswith("True False\n")


# The shape of the cache in the releases of transformers that have the leak.
CACHING = """
    import functools
    def cached(method):
        with_cache = functools.lru_cache(32)(method)
        return lambda *arguments: with_cache(*arguments)
"""
DETECTOR = """
    from {package}.pytorch_utils import cached
    class Detector:
        def __init__(self):
            self.weights = bytearray(2 << 20)
        @cached
        def generate_anchors(self):
            pass
    def step():
        Detector().generate_anchors()
    for _ in range(4):
        step()
"""


@pytest.mark.parametrize("package", ["transformers", "lookalike"])
def test_a_known_leak_is_named_only_in_its_library(tmp_path, package):
    write_repro(tmp_path, CACHING, f"{package}/pytorch_utils.py")
    repro = write_repro(tmp_path, textwrap.dedent(DETECTOR).format(package=package))
    done = unpin("run", "--at", "step", "--save", tmp_path / "steps", "--", PYTHONS[0], repro)
    options = accepting(tmp_path, entry(known="transformers-anchors-cache"))
    checked = unpin("diff", tmp_path / "steps", "--check", *options)
    assert "#1 LEAK  8.0 MiB" in done.stdout
    if package == "lookalike":
        assert "Known leak" not in done.stdout
        assert checked.returncode == 1
        return
    assert (
        "Known leak transformers-anchors-cache: transformers 4.56.0 to 5.8.1; fixed in 5.9.0\n"
    ) in done.stdout
    assert "Workaround: Upgrade" in done.stdout
    assert "https://github.com/huggingface/transformers/issues/45412" in done.stdout
    assert checked.returncode == 0
    # The label ends in [<key>], and the star in [*] is no wildcard.
    options = accepting(tmp_path, entry(edge="lru_cache(*)[*]"))
    assert unpin("diff", tmp_path / "steps", "--check", *options).returncode == 1
    assert "known leak transformers-anchors-cache" in checked.stdout
