"""A watched step shows the statement that makes an edge, however it is spelt."""

import json
import textwrap

from support import (
    MATRIX,
    PYTHONS,
    TORCHES,
    build_extension,
    labels,
    leaks_in,
    lldb,
    report,
    run_repro,
    unpin,
    write_repro,
)

# Each line that ends in a label makes that edge. A reset and a namesake stand beside some of them.
SPELLINGS = """
    import collections, functools, gc, heapq
    gc.disable()
    NESTED, BY_KIND, HEAP, ALIASED = {}, collections.defaultdict(list), [], []
    class Box:
        def __init__(self): self.data = big()
        def __lt__(self, other): return False
    class Outside(Box): pass
    class Frozen(Box): pass
    class Dynamic(Box): pass
    class Described(Box): pass
    class Namesake:
        def reset(self): self.outer = None
        def wrap(self, other): self.outer = other
    class Lazy:
        def __get__(self, instance, owner):
            instance.__dict__["view"] = [instance]  # Described.view[*]
    Described.view = Lazy()
    class Log:
        def __init__(self): self.rows, self.batches = [], []
    LOG = Log()
    def put(table, key, value):
        table[key] = value  # __main__.NESTED[*][*]
    @functools.lru_cache(maxsize=None)  # lru_cache(table_of)[*]
    def table_of(number): return big()
    def numbers(number):
        try:
            yield number
            raise KeyError
        except KeyError:
            BY_KIND["late"].append(big())  # __main__.BY_KIND['late'][*]
    def step(number):
        out = Outside()
        out.outer = out  # Outside.outer
        frozen = Frozen()
        object.__setattr__(frozen, "itself", frozen)  # Frozen.itself
        dynamic = Dynamic()
        setattr(dynamic, "o" + "wn", dynamic)  # Dynamic.own
        Described().view
        LOG.rows += [big()]  # Log.rows[*]
        LOG.batches.extend(big() for _ in "a")  # Log.batches[*]
        put(NESTED.setdefault(0, {}), number, big())
        heapq.heappush(HEAP, Box())  # __main__.HEAP[*]
        add = ALIASED.append
        add(big())  # __main__.ALIASED[*]
        table_of(number)
        list(numbers(number))
    for number in range(6):
        step(number)
"""


def marked_lines(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    return {text.partition("  # ")[2]: number for number, text in lines if "  # " in text}


def first_lines(answer):
    return {
        labels(finding)[0]: finding["fixes"][0]["sites"][0]["line"] for finding in leaks_in(answer)
    }


def test_every_spelling_of_a_store_is_seen(tmp_path, every_python):
    answer = run_repro(tmp_path, SPELLINGS, "--at", "step", python=every_python)
    assert first_lines(answer) == marked_lines(tmp_path / "repro.py")
    assert {finding["confidence"] for finding in leaks_in(answer)} == {"observed"}


def test_a_field_that_native_code_fills_has_the_call_that_made_its_object(tmp_path, every_python):
    build_extension("family", tmp_path, every_python)
    source = """
        import gc, family, operator
        gc.disable()
        class Parent:
            def __init__(self): self.data = big()
        def step():
            parent = Parent()
            child = family.adopt(parent)  # Child.parent
            operator.attrgetter("child")(parent)
        for _ in range(6):
            step()
    """
    (leak,) = leaks_in(run_repro(tmp_path, source, "--at", "step", python=every_python))
    sites = {fix["edges"][0]["label"]: fix["sites"] for fix in leak["fixes"]}
    assert sites["Child.parent"][0]["line"] == marked_lines(tmp_path / "repro.py")["Child.parent"]


# The bytecode has the name `kept` only in a line that stores nothing.
UNNAMED = """
    class Registry:
        def __init__(self): self.kept = []
    REGISTRY = Registry()
    def remember(into, value):
        into.insert(0, value)  # store
    def step():
        remember(vars(REGISTRY)["ke" + "pt"], bytearray(2 << 20))
    for _ in range(6):
        step()
"""


def is_watched(finding):
    return finding["evidence"][0] == "In a watched step, line 6 in remember stored it."


def test_saved_steps_keep_what_was_seen(tmp_path):
    run_repro(tmp_path, UNNAMED, "--at", "step", "--save", "steps")
    line = marked_lines(tmp_path / "repro.py")["store"]
    for source in (("diff", tmp_path / "steps"), ("leaks", tmp_path / "steps/step-0006.unpin")):
        finding = report(*source)["findings"][0]
        assert is_watched(finding)
        assert finding["fixes"][0]["sites"][0]["line"] == line
    page = tmp_path / "page.html"
    assert unpin("export", tmp_path / "steps/step-0006.unpin", "-o", page).returncode == 0
    assert "In a watched step, line 6 in remember stored it." in page.read_text()


def test_a_short_run_watches_its_last_step_and_no_watch_none(tmp_path):
    assert is_watched(run_repro(tmp_path, UNNAMED, "--at", "step", "--steps", "2")["findings"][0])
    assert not is_watched(run_repro(tmp_path, UNNAMED, "--at", "step", "--no-watch")["findings"][0])


def test_explicit_steps_are_watched_in_the_frame_that_is_running(tmp_path, python):
    source = """
        import unpin
        KEPT = [[]]
        def main():
            for _ in range(6):
                KEPT[-1].insert(0, big(2))  # __main__.KEPT[*][*]
                unpin.step()
        main()
    """
    answer = run_repro(tmp_path, source, python=python)
    assert first_lines(answer) == marked_lines(tmp_path / "repro.py")
    assert answer["findings"][0]["evidence"][0].startswith("In a watched step, line 6 in main ")


def test_a_step_is_watched_in_lldb(tmp_path):
    path = write_repro(tmp_path, UNNAMED)
    output = lldb(
        f"unpin run --at step -- '{PYTHONS[-1]}' '{path}'", "unpin step 4", folder=tmp_path
    )
    assert "Why (observed):\n     In a watched step, line 5 in remember stored it." in output


def test_a_program_that_does_not_grow_is_never_watched(tmp_path):
    source = """
        import sys
        def step():
            global LAST
            LAST = big(2)
        for _ in range(6):
            step()
        print("unpin._watch" in sys.modules)
    """
    assert run_repro(tmp_path, source, "--at", "step")["printed"] == "False\n"


def test_watching_changes_nothing_that_the_program_sees(tmp_path, every_python):
    source = """
        import asyncio, os, sys, threading, warnings, weakref
        warnings.simplefilter("ignore")
        KEPT, OPEN = [], len(os.listdir("/proc/self/fd"))
        class Token: pass
        async def twice(number):
            await asyncio.sleep(0)
            return 2 * number
        def step(number):
            KEPT.append(big(2))
            token = Token()
            watcher = weakref.ref(token)
            [token].append(token)
            del token
            total = 0
            def add():
                nonlocal total
                for _ in range(500): total += 1
            thread = threading.Thread(target=add)
            thread.start(), thread.join()
            if os.fork() == 0: os._exit(number)
            status = os.waitstatus_to_exitcode(os.wait()[1])
            was_watched = "unpin._watch" in sys.modules
            print(watcher(), total, asyncio.run(twice(number)), status, was_watched)
        for number in range(6):
            step(number)
        print(len(os.listdir("/proc/self/fd")) - OPEN)
    """
    printed = run_repro(tmp_path, source, "--at", "step", python=every_python)["printed"]
    assert printed.splitlines() == [*(f"None 500 {2 * n} {n} {n >= 3}" for n in range(6)), "0"]


def test_a_signal_handlers_exception_reaches_the_program(tmp_path, python):
    source = """
        import signal, types
        KEPT = []
        def ring(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        def step():
            KEPT.append(big(2))
            state = types.SimpleNamespace()
            for _ in range(5):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.005)
                    for state.count in range(10_000_000): pass
                    print("lost")
                except TimeoutError: pass
        for _ in range(6): step()
    """
    answer = run_repro(tmp_path, source, "--at", "step", python=python)
    assert (answer["printed"], answer["judged_steps"]) == ("", 5)


def test_cells_and_locals_stay_as_the_program_leaves_them(tmp_path, every_python):
    source = """
        import threading, time, weakref, unpin
        KEPT = []
        class Token: pass
        def wait():
            done = False
            def finish():
                nonlocal done
                time.sleep(0.01)
                done = True
            threading.Thread(target=finish).start()
            for _ in range(20_000_000):
                if done: break
            return done
        def names():
            first = 1
            return [name for name in locals()]
        def main():
            threading.settrace(hook := lambda *_: None)
            token = Token()
            for _ in range(6):
                KEPT.append(big(2))
                token, watcher = Token(), weakref.ref(token)
                print(wait(), names(), watcher(), threading._trace_hook is hook)
                unpin.step()
        main()
    """
    printed = run_repro(tmp_path, source, python=every_python)["printed"]
    assert printed.splitlines() == ["True ['first'] None True"] * 6


def test_a_module_of_the_program_is_never_run_in_place_of_a_standard_one(tmp_path):
    (tmp_path / "dis.py").write_text("print('ran')\n")
    answer = run_repro(tmp_path, UNNAMED, "--at", "step", python=PYTHONS[-1])
    assert (answer["printed"], answer["findings"][0]["verdict"]) == ("", "leak")


def test_a_store_that_is_undone_or_adds_nothing_is_not_the_site(tmp_path):
    source = """
        BY_STEP, BATCHES = {}, []
        def step(number):
            data = big(2)
            BY_STEP[number] = data  # __main__.BY_STEP[*]
            BY_STEP["last"] = data
            del BY_STEP["last"]
            BATCHES.extend([big(2)])  # __main__.BATCHES[*]
            BATCHES.extend([])
        for number in range(6): step(number)
    """
    answer = run_repro(tmp_path, source, "--at", "step")
    assert first_lines(answer) == marked_lines(tmp_path / "repro.py")


def test_lost_steps_are_warned_of(tmp_path):
    source = """
        import sys
        def step(): pass
        for number in range(6):
            if number == 4: sys.settrace(None)
            step()
    """
    (warning,) = run_repro(tmp_path, source, "--at", "step", python=MATRIX["3.11"].values[0])[
        "warnings"
    ]
    assert warning.startswith("Later steps may be missing")


def test_a_back_pointer_is_known_by_the_stack_of_its_store(tmp_path):
    source = """
        import gc; gc.disable()
        class View:
            def __init__(self, checkpoint): self.subject = [checkpoint][0]
        class Saver:
            def __init__(self, view): self.view = view
        class Checkpoint:
            def __init__(self): self.data, self.saver = big(2), Saver(View(self))
        def step(): Checkpoint()
        for _ in range(6): step()
    """
    watched, unwatched = (
        run_repro(tmp_path, source, "--at", "step", *options)["findings"][0]
        for options in ([], ["--no-watch"])
    )
    assert labels(watched) == ["View.subject"]
    assert "whose Checkpoint.__init__ led to the store" in watched["evidence"][1]
    assert ["weakref" in fix["advice"] for fix in watched["fixes"]] == [True, False, False]
    assert watched["signature"] == unwatched["signature"]


def test_a_library_is_named_with_its_version_and_a_workaround(tmp_path):
    packages = tmp_path / "site-packages"
    (packages / "tables-1.4.dist-info").mkdir(parents=True)
    library = """
        import functools
        def memoize(function):
            results = {}
            @functools.wraps(function)
            def wrapper(key):
                return results.setdefault(key, function(key))
            return wrapper
        @memoize
        def small(key): return key
        @memoize
        def rotary(key): return bytearray(2 << 20)
    """
    (packages / "tables.py").write_text(textwrap.dedent(library).lstrip())
    source = f"""
        import sys; sys.path.append({str(packages)!r})
        import tables
        def step(number): tables.rotary(number), tables.small(number)
        for number in range(6): step(number)
    """
    finding = run_repro(tmp_path, source, "--at", "step")["findings"][0]
    assert labels(finding) == ["@rotary wrapper captures results[*]"]
    sites = [
        (site["file"].rpartition("/")[2], site["line"]) for site in finding["fixes"][0]["sites"]
    ]
    assert sites == [("tables.py", 10), ("tables.py", 6), ("repro.py", 4)]
    assert (finding["library"]["name"], finding["library"]["version"]) == ("tables", "1.4")
    assert "Remove the entries" in finding["library"]["workaround"]


def test_each_leak_of_a_torch_program_gets_the_edge_that_grows(tmp_path):
    source = """
        import gc, torch
        class Meter(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.total, self.heads = torch.zeros(()), torch.nn.ModuleDict()
                self.weight = torch.nn.Parameter(torch.ones(1 << 21))
        METER = Meter()
        SCALE = torch.ones(1, requires_grad=True)
        def step(number):
            METER.total += (torch.ones(1 << 19) * SCALE).sum()  # Meter.total
            METER.mean = METER.total / (number + 1)
            METER.heads[f"user{number}"] = torch.nn.Linear(1024, 512)  # Meter.heads[*]
            rows = torch.zeros(2, 1 << 18)
            rows[1] = rows[0] * SCALE  # Tensor.grad_fn (CopySlices)
            gc.collect()
        for number in range(6):
            step(number)
    """
    answer = run_repro(tmp_path, source, "--at", "step", python=TORCHES["new"])
    assert first_lines(answer) == marked_lines(tmp_path / "repro.py")
    found = {labels(finding)[0]: finding for finding in answer["findings"]}
    assert labels(found["Meter.total"]) == ["Meter.total"]
    assert "Meter.mean holds the same, but adds nothing" in found["Meter.total"]["evidence"][-1]
    assert "An in-place operation" in found["Tensor.grad_fn (CopySlices)"]["fixes"][0]["advice"]
    # The model's own weight is no part of the leak.
    assert found["Meter.heads[*]"]["bytes"] == 6 * 4 * (1024 * 512 + 512)
    assert found["__main__.METER"]["verdict"] == "held"


def test_an_entry_for_the_edge_that_an_earlier_release_chose_still_suppresses(tmp_path):
    source = """
        class Server:
            def __init__(self): self.sessions = dict.fromkeys("a")
            def table(self): return self.sessions
        SERVER = Server()
        def step(number):
            SERVER.table()[number] = bytearray(2 << 20)
        for number in range(6):
            step(number)
    """
    path = write_repro(tmp_path, source)
    for entry, warns in (('edge = "__main__.SERVER"', True), ('signature = "857e6975"', False)):
        (tmp_path / "known.toml").write_text(f'[[suppress]]\n{entry}\nreason = "known"\n')
        options = "--at", "step", "--check", "--json", "--suppressions", tmp_path / "known.toml"
        done = unpin("run", *options, "--", PYTHONS[0], path)
        answer = json.loads(done.stdout)
        assert done.returncode == 0
        assert labels(answer["findings"][0]) == ["Server.sessions[*]"]
        assert answer["findings"][0]["suppressed"]
        assert any('Write edge = "Server.sessions[*]"' in w for w in answer["warnings"]) == warns
