"""What a newcomer reads first: the verdict, each leak with its line, and owners in a line each."""

import re

from support import PYTHONS, Script, unpin, write_repro


def screen_of(folder, source, *options):
    done = unpin("run", "--at", "step", *options, "--", PYTHONS[0], write_repro(folder, source))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_clean_run_fits_in_ten_lines_and_all_has_the_rest(tmp_path):
    owners = "".join(f"        OWNER{letter} = bytearray(2 << 20)\n" for letter in "ABCDEFGHIJKL")
    source = f"""{owners}
        def step(): return bytearray(4 << 20)
        for _ in range(5): step()
    """
    text = screen_of(tmp_path, source, "--save", tmp_path / "steps")
    snapshot = unpin("leaks", tmp_path / "steps/step-0005.unpin").stdout
    assert text.startswith("No leak in 4 steps after the warm-up.\n")
    for brief in (text, snapshot):
        assert len(brief.splitlines()) == 10, brief
        assert brief.count(" HELD ") + int(re.search(r"(\d+) more owners", brief)[1]) == 12
    whole = unpin("diff", tmp_path / "steps", "--all").stdout
    assert (whole.count("Owner: __main__.OWNER"), "STEP" in whole) == (12, True)
    for block in whole.split("\n\n"):
        assert " HELD " not in block or not re.search("✂|Fix", block)


def test_a_burst_that_stops_is_first_with_its_line(tmp_path):
    source = """
        WEIGHTS, SESSIONS = bytearray(64 << 20), {}
        def step(number):
            if number < 4: SESSIONS[number] = bytearray(2 << 20)
        for number in range(9): step(number)
    """
    lines = screen_of(tmp_path, source).splitlines()
    assert lines[0].endswith("A suspect grew, and may be one.")
    assert lines[3] == "#1 SUSPECT  8.0 MiB on cpu · 4 items held by __main__.SESSIONS[*]"
    assert "if number < 4: SESSIONS[number] = bytearray(2 << 20)" in map(str.strip, lines[:12])


NESTED_CALLS = """
    def step(): pass
    def forward(depth, size):
        hidden = bytearray(size << 20)
        forward(depth - 1, size) if depth else step()
        return len(hidden)
    def main():
        class Model: pass
        model = Model()
        model.weights = bytearray(9 << 20)
        for depth, size in [(3, 2), (1, 5), (4, 1), (3, 3), (4, 4)]: forward(depth, size)
    main()
"""


def test_the_locals_of_calls_in_flight_are_one_line(tmp_path):
    text = screen_of(tmp_path, NESTED_CALLS, "--check")
    assert "SUSPECT" not in text
    assert "#1 HELD  9.0 MiB on cpu · Model.weights" in text
    assert "Running calls have 20.0 MiB of working memory, in forward() local hidden.\n" in text
    assert not re.search("#2|Fix|✂|rises and falls", text)


def test_nested_calls_of_one_function_are_not_threads_that_pile_up(tmp_path):
    source = """
    import threading
    READY = threading.Event()
    def forward(depth):
        hidden = big(2)
        forward(depth - 1) if depth else (READY.set(), threading.Event().wait())
    threading.Thread(target=forward, args=(4,), daemon=True).start()
    READY.wait()
    """
    with Script(tmp_path, source) as script:
        assert [finding["verdict"] for finding in script.report()["findings"]] == ["held"]


def test_a_local_that_each_step_makes_larger_is_not_folded_away(tmp_path):
    source = """
        def step(): pass
        def main():
            seen = bytearray()
            for size in (2, 5, 1, 7):
                seen = seen + bytearray(size << 20)
                step()
        main()
    """
    assert re.search(r"#1 (LEAK|SUSPECT) .* main\(\) local seen", screen_of(tmp_path, source))
