"""What `unpin run --at` matches, and the moment at which it looks."""

import json
import subprocess

import pytest
from support import (
    MIB,
    PYTHONS,
    TORCHES,
    UNPIN,
    assert_error,
    labels,
    run_repro,
    unpin,
    write_repro,
)


@pytest.fixture(params=[PYTHONS[0], PYTHONS[-1]], ids=["settrace", "monitoring"])
def python(request):
    return request.param


DEFINITIONS = """
    import asyncio, functools, threading
    KEPT = []
    def keep(): KEPT.append(big(2))
    def logged(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            return function(*arguments)
        return wrapper
"""

# Each makes four steps, with 2 MiB more after each and 16 MiB that only its frame holds.
FORMS = {
    "a loop": ("step", "for _ in range(4):\n        step(big(16))"),
    "one line": ("step", "for _ in range(4): step(big(16))"),
    "a comprehension": ("step", "[step(big(16)) for _ in range(4)]"),
    "no loop": ("step", "\n    ".join(["step(big(16))"] * 4)),
    "a decorator": ("step", "step = logged(step)\n    for _ in range(4): step(big(16))"),
    "threads": (
        "step",
        """for _ in range(4):
        thread = threading.Thread(target=lambda: step(big(16)))
        thread.start(), thread.join()""",
    ),
    "a method": (
        "Trainer.step",
        """class Base:
        def step(self, batch): keep()
    class Trainer(Base): pass
    for _ in range(4): Trainer().step(big(16))""",
    ),
    "a nested function": (
        "inner",
        """def main():
        def inner(batch): keep()
        for _ in range(4): inner(big(16))
    main()""",
    ),
    "recursion": (
        "deep",
        """def deep(batch, depth): return deep(batch, depth - 1) if depth else keep()
    for _ in range(4): deep(big(16), 3)""",
    ),
    "a coroutine": (
        "serve",
        """async def serve(batch):
        await asyncio.sleep(0)
        keep()
    async def main():
        for _ in range(4):
            await asyncio.create_task(serve(big(16)))
    asyncio.run(main())""",
    ),
    "an exception": (
        "fails",
        """def fails():
        keep()
        raise ValueError
    for _ in range(4):
        try: fails()
        except ValueError: pass""",
    ),
    "a result that is kept": (
        "make",
        "def make(_): return big(2)\n    for _ in range(4):\n        KEPT.append(make(big(16)))",
    ),
    "a line": ("repro.py:12", "for _ in range(4):\n        step(big(16))"),
    "a line of a loop": ("repro.py:11", "for _ in range(4): step(big(16))"),
    "a long statement": (
        "repro.py:13",
        "for _ in range(4):\n        step(\n     big(16)\n        )",
    ),
    "a function's line": ("repro.py:10", "for _ in range(4): step(big(16))"),
    "a line that returns": (
        "repro.py:12",
        "def last(batch):\n        return keep()\n    for _ in range(4): last(big(16))",
    ),
    "the marker": (
        None,
        "import unpin\n    for _ in range(4):\n        step(big(16))\n        unpin.step()",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_looks_after_each_step_when_its_frame_is_gone(tmp_path, python, form):
    where, loop = FORMS[form]
    source = f"{DEFINITIONS}    def step(batch): keep()\n    {loop}\n".replace(
        "\n big", "\n     big"
    )
    answer = run_repro(tmp_path, source, *(["--at", where] if where else []), python=python)
    totals = [round(step["devices"][0]["bytes"] / MIB) for step in answer["steps"]]
    assert totals == [2, 4, 6, 8]
    assert [labels(f) for f in answer["findings"] if not f["minor"]] == [["__main__.KEPT[*]"]]


def steps_at(folder, where, python):
    write_repro(folder, "def step(): pass\nclass Adam:\n  def step(self): pass", "optim/adam.py")
    write_repro(folder, "from .adam import Adam", "optim/__init__.py")
    write_repro(folder, "def step(): pass\ndef train(): pass", "engine.py")
    write_repro(folder, "def train(): pass\ndef only_here(): pass", "other.py")
    source = """
        import engine, optim, other
        def step(): optim.Adam().step(), optim.Adam().step(), engine.step(), other.only_here()
        for _ in range(2): step(), engine.train(), engine.step()
    """
    return unpin("run", "--at", where, "--json", python, write_repro(folder, source), cwd=folder)


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("step", 2),
        ("__main__.step", 2),
        ("only_here", 2),
        ("Adam.step", 4),
        ("optim.Adam.step", 4),
        ("engine.step", 4),
        ("adam.py:3", 4),
    ],
)
def test_a_name_is_a_whole_name_and_the_programs_own_first(tmp_path, python, where, passes):
    done = steps_at(tmp_path, where, python)
    assert (done.returncode, len(json.loads(done.stdout)["steps"])) == (0, passes)


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("train", ["ambiguous", "engine.train, other.train"]),
        ("stpe", ["never passed 'stpe'", "Near matches: step"]),
        ("SGD.step", ["never passed", "optim.adam.Adam.step"]),
        ("repro.py:40", ["no statement", "repro.py:3"]),
        ("engin.py:1", ["No such file", "engine.py"]),
        ("a b", ["neither a function's name nor FILE:LINE"]),
    ],
)
def test_a_place_that_fits_none_or_many_lists_the_candidates(tmp_path, python, where, words):
    assert_error(steps_at(tmp_path, where, python), *words)


@pytest.mark.slow
def test_a_compiled_step_is_compiled_as_without_unpin(tmp_path):
    source = """
        import torch
        KEPT = []
        @torch.compile(backend="eager", fullgraph=True)
        def step(x): return x.sin()
        for _ in range(3):
            KEPT.append(step(torch.ones(1 << 19)))
        print(torch._dynamo.utils.counters["stats"]["unique_graphs"])
    """
    answer = run_repro(tmp_path, source, "--at", "step", "--warmup", 2, python=TORCHES["old"])
    assert (answer["printed"], answer["findings"][0]["bytes"]) == ("1\n", 6 * MIB)


def test_the_marker_keeps_nothing_alive(tmp_path, python):
    source = """
        import gc, weakref
        gc.disable()
        class Batch: pass
        def step(batch):
            local = batch
            return batch
        def main():
            for _ in range(3):
                batch = Batch()
                alive = weakref.ref(batch)
                step(batch)
                del batch
                print(alive())
        main()
    """
    for where in ("step", "repro.py:6", "repro.py:12"):
        answer = run_repro(tmp_path, source, "--at", where, python=python)
        assert (answer["printed"], answer["findings"]) == ("None\n" * 3, [])


METHODS = """
    class Base:
        def training_step(self): pass
    class Trainer(Base):
        def training_step(self): super().training_step()
        def fit(self): pass
    class Other:
        def fit(self): pass
    for _ in range(3):
        Trainer().training_step(), Trainer().fit(), Other().fit()
"""


def test_a_unique_last_name_is_enough_and_each_suggestion_is_accepted(tmp_path, python):
    write_repro(tmp_path, METHODS, "library.py")
    own = write_repro(tmp_path, METHODS)
    imported = write_repro(
        tmp_path, "import runpy\nrunpy.run_path('library.py', run_name='lib')", "m.py"
    )
    for path in (own, imported):

        def run_at(where, path=path):
            return unpin("run", "--at", where, "--json", python, path, cwd=tmp_path)

        assert_error(run_at("fit"), "ambiguous", "Other.fit", "Trainer.fit")
        near = run_at("train_step").stderr.rpartition("Near matches: ")[2].strip(".\n").split(", ")
        for where in ("training_step", *near):
            assert len(json.loads(run_at(where).stdout)["steps"]) == 3, where


def test_a_function_that_is_imported_late_still_wins_over_methods(tmp_path, python):
    write_repro(tmp_path, "def fit(): pass", "engine.py")
    source = METHODS + "    import engine\n    for _ in range(5): engine.fit()\n"
    assert len(run_repro(tmp_path, source, "--at", "fit", python=python)["steps"]) == 5


def test_a_name_that_is_not_reached_is_reported_while_the_program_runs(tmp_path):
    path = write_repro(tmp_path, METHODS + "    input()\n")
    command = [UNPIN, "run", "--at", "train_step", PYTHONS[0], path]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as running:
        news = running.stderr.readline()
        assert running.poll() is None
        running.communicate("\n")
    assert "'train_step' has not been reached. Near matches: Base.training_step" in news
