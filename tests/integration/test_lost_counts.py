"""A watched step names the call that leaks a count, and LLDB stops at the instruction."""

import json
import re

import pytest
from schemas import assert_described
from support import (
    PYTHONS,
    ROOT,
    assert_error,
    build_extension,
    lldb,
    report,
    run_repro,
    unpin,
    write_repro,
)

SOURCE = ROOT / "tests/extensions/careless.c"


def marked_lines(path):
    """Each line that ends in a class and a C function, by the class."""
    found = re.finditer(r"  # (\w+) (\w+)$", text := path.read_text(), re.MULTILINE)
    return {each[1]: (each[2], text.count("\n", 0, each.start()) + 1) for each in found}


def class_of(finding):
    return re.search(r"reference to (?:each|this) (\w+)", finding["fixes"][0]["advice"])[1]


def growing_counts(answer):
    return {
        class_of(finding): finding
        for finding in answer["findings"]
        if finding["kind"] == "refcount" and finding["references_per_step"] > 0
    }


def blamed_lines(answer):
    return {
        name: (finding["origin"]["function"], finding["fixes"][0]["sites"][0]["line"])
        for name, finding in growing_counts(answer).items()
        if finding["origin"]
    }


# Each leak is of a class of its own, and innocent calls handle its objects before and after it.
KINDS = """
    import collections, ctypes, functools, heapq
    import careless as c
    for name in ("Argument Item Value Attribute Handled Raised Result Operand Key Method Content "
                 "Foreign Mapped Partial Boxed Replaced Called Starred Held").split():
        globals()[name] = type(name, (), {"__len__": lambda self: 1, "__lt__": lambda *_: False})
    class Job:
        def __init__(self): self.name, self.payload = "job", Attribute()
    FOREIGN = ctypes.PyDLL(c.__file__).keep_pointer
    PARTIAL = functools.partial(c.keep_argument)
    RECENT, BOX = collections.deque(maxlen=2), c.Box(Content())
    def handle(item):
        c.look_at(item)
        RECENT.append(c.wrap(item))
        heapq.heappush([], item)
        return item
    def fail(item):
        c.keep_on_error(item, True)  # Raised keep_on_error
    def inner(item):
        c.keep_argument(item)  # Called keep_argument
    def step():
        item = handle(Argument())
        c.keep_argument(item)  # Argument keep_argument
        handle(item)
        rows = [handle(Item()), 1]
        c.keep_first_item(rows)  # Item keep_first_item
        c.look_at(rows)
        c.keep_values({"a": Value()})  # Value keep_values
        c.keep_payload(Job())  # Attribute keep_payload
        for number in range(50):
            try:
                c.keep_on_error(Handled(), number == 40)  # Handled keep_on_error
            except ValueError:
                pass
        try:
            fail(Raised())
        except ValueError:
            pass
        handle(c.keep_result(Result))  # Result keep_result
        BOX + Operand()  # Operand box_add
        BOX[Key()]  # Key box_subscript
        BOX.take(Method())  # Method box_take
        handle(BOX.content)  # Content box_content
        FOREIGN(ctypes.py_object(Foreign()))  # Foreign keep_pointer
        list(map(c.keep_argument, [Mapped()]))  # Mapped keep_argument
        PARTIAL(Partial())  # Partial keep_argument
        c.keep_argument(*[Starred()])  # Starred keep_argument
        c.Holder(handle(Held()))  # Held holder_init
        c.keep_shared()  # set keep_shared
        item = Boxed()
        box = c.Box(item)
        c.keep_argument(item)  # Boxed keep_argument
        item = Replaced()
        c.remember(item)
        c.keep_argument(item)  # Replaced keep_argument
        c.keep_result(lambda: inner(Called()))
        c.keep_temporaries()  # int keep_temporaries
    def steps():
        for _ in range(3):
            step()
    for _ in range(5):
        steps()
"""


def test_each_kind_of_missing_decref_is_traced_to_its_line(tmp_path, every_python):
    build_extension("careless", tmp_path, every_python)
    answer = run_repro(tmp_path, KINDS, "--at", "steps", "--all", python=every_python)
    assert blamed_lines(answer) == marked_lines(tmp_path / "repro.py")
    assert {each["origin"]["library"] for each in growing_counts(answer).values()} == {
        "careless.so"
    }


def test_an_object_is_not_blamed_on_the_call_that_made_it_properly(tmp_path, python):
    source = """
        import careless as c
        def step():
            numbers = c.numbers()
            c.keep_items(numbers)  # int keep_items
        for _ in range(6):
            step()
    """
    build_extension("careless", tmp_path, python)
    answer = run_repro(tmp_path, source, "--at", "step", python=python)
    assert blamed_lines(answer) == marked_lines(tmp_path / "repro.py")
    assert len(growing_counts(answer)["int"]["fixes"][0]["sites"]) == 1


def test_no_call_is_named_when_either_of_two_may_own_the_reference(tmp_path):
    source = """
        import careless as c
        def step():
            box = c.Box(big())
            box.content
        for _ in range(6):
            step()
    """
    build_extension("careless", tmp_path, PYTHONS[0])
    finding = run_repro(tmp_path, source, "--at", "step")["findings"][0]
    assert (finding["kind"], finding["origin"]) == ("refcount", None)
    assert finding["fixes"][0]["sites"] == []


def test_a_reference_that_is_seen_to_be_given_back_is_not_blamed(tmp_path, python):
    source = """
        import careless as c
        def step():
            data = big()
            box, other = c.Box(), c.Box(data)
            box.take(data)  # bytearray box_take
            del other
            box[0]
        for _ in range(6):
            step()
    """
    build_extension("careless", tmp_path, python)
    answer = run_repro(tmp_path, source, "--at", "step", "--no-native-stacks", python=python)
    assert blamed_lines(answer) == marked_lines(tmp_path / "repro.py")


def test_advice_names_the_package_and_saved_steps_keep_the_call(tmp_path):
    package = tmp_path / "site-packages/imaging"
    package.mkdir(parents=True)
    build_extension("careless", package, PYTHONS[0])
    library = """
        from . import careless
        __version__ = "1.4"
        def blur(image):
            careless.keep_argument(image)
    """
    write_repro(package, library, "__init__.py")
    source = """
        import os, sys
        sys.path.append(os.path.abspath("site-packages"))
        import imaging
        def step():
            imaging.blur(big())
        for _ in range(6):
            step()
    """
    finding = run_repro(tmp_path, source, "--at", "step", "--save", "steps")["findings"][0]
    fix = finding["fixes"][0]
    assert [(site["file"], site["line"]) for site in fix["sites"]] == [
        (str(package / "__init__.py"), 4),
        (str(tmp_path / "repro.py"), 6),
    ]
    assert "__init__.py:4, keep_argument in careless.so (imaging 1.4) takes" in fix["advice"]
    assert "line 4 of __init__.py" in finding["evidence"][0]
    assert finding["library"]["name"] == "imaging"
    frames = [frame["function"] for frame in finding["origin"]["frames"]]
    assert frames == ["keep_argument", "blur", "step", "<module>"]

    saved = report("diff", tmp_path / "steps")["findings"][0]
    assert (saved["origin"], saved["fixes"]) == (finding["origin"], finding["fixes"])
    unwatched = run_repro(tmp_path, source, "--at", "step", "--no-watch")["findings"][0]
    assert (unwatched["signature"], unwatched["origin"]) == (finding["signature"], None)


def line_in_extension(marker):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return next(number for number, text in lines if text.endswith("// LEAK " + marker))


def in_lldb(folder, statements, *commands, python=PYTHONS[0], steps=30):
    """The statements are the step, from line 3 on. The commands follow the watched step."""
    build_extension("careless", folder, python)
    body = "".join(f"    {line}\n" for line in statements)
    source = f"import careless as c\ndef step():\n{body}for _ in range({steps}):\n    step()\n"
    path = write_repro(folder, source)
    launch = f"unpin run --at step -- '{python}' '{path}'"
    return lldb(launch, "unpin catch", "unpin step 3", *commands, folder=folder)


# Each stop takes LLDB a second or more in the newer interpreters, which have debug information.
def test_lldb_stops_at_the_take_that_has_no_release(tmp_path, python):
    output = in_lldb(
        tmp_path,
        ["data = bytearray(1 << 20)", "c.look_at(data)", "c.keep_in_helper(data)"],
        "unpin catch 2",
        "unpin catch",
        "thread backtrace",
        "watchpoint list",
        "breakpoint list",
        "unpin step",
        f"unpin leaks --json -o '{tmp_path}/leaks.json'",
        python=python,
    )
    assert "No watched step has shown a call" in output
    assert "There is no finding '2'" in output
    assert re.search(r"unpin\s+catch\s+[0-9a-f]{8}", output)
    stop = output[output.index("Stopped just after the instruction") :]
    assert re.search(r"pin \+ \d+ in careless.so.*\n.* keep_in_helper \+ .*\n.*repro.py:5", stop)
    assert re.search(r"frame #\d: .*careless.so`pin\(", stop)
    assert "No watchpoints currently set" in stop
    assert "No breakpoints currently set" in stop
    assert re.search(r"taken here:\n.* keep_in_helper \+ ", stop)
    assert "Step 6" in stop
    finding = json.loads((tmp_path / "leaks.json").read_text())["findings"][0]
    assert finding["origin"]["function"] == "keep_in_helper"


def caught_in(folder, statements, *commands):
    output = in_lldb(folder, statements, *commands, f"unpin catch 1 --json -o '{folder}/at.json'")
    assert (folder / "at.json").exists(), output
    return assert_described("catch", json.loads((folder / "at.json").read_text()))


@pytest.mark.parametrize(
    ("statements", "function", "is_watched"),
    [
        (["c.keep_first_item([bytearray(1 << 20)])"], "keep_first_item", True),
        (["c.keep_shared()"], "keep_shared", True),
        (
            [
                "for number in range(4):",
                "    try: c.keep_on_error(bytearray(1 << 20), number == 2)",
                "    except ValueError: pass",
            ],
            "keep_on_error",
            True,
        ),
        (["c.keep_temporaries()"], "keep_temporaries", False),
    ],
)
def test_lldb_stops_on_the_leaking_line_of_c(tmp_path, statements, function, is_watched):
    caught = caught_in(tmp_path, statements)
    frame = caught["frames"][-1]
    assert (frame["function"], caught["watched"]) == (function, is_watched)
    assert frame["source"] == f"careless.c:{line_in_extension(function)}"


def test_lldb_stops_at_the_function_when_no_watchpoint_is_to_be_had(tmp_path):
    taken = [f"watchpoint set expression -s 1 -- {0x1000 * number}" for number in range(1, 18)]
    caught = caught_in(tmp_path, ["c.keep_in_helper(bytearray(1 << 20))"], *taken)
    assert "no hardware watchpoint" in caught["summary"]
    assert [frame["function"] for frame in caught["frames"]] == ["keep_in_helper"]


def test_catch_says_why_it_cannot(tmp_path):
    assert_error(unpin("catch"), "works in LLDB")
    statements = ["c.keep_argument(bytearray(1 << 20))"]
    output = in_lldb(tmp_path, statements, "unpin catch", "unpin catch", steps=5)
    assert "The program ended before the count was caught" in output
    assert "No program is being stepped" in output
