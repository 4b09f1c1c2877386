"""Each kind of object is read, and its edges have the names that their author would use."""

import pytest
from support import Script, labels

HOLDERS = """
    import asyncio, atexit, collections, contextvars, functools, queue, threading, types, weakref

    class Plain:
        def method(self): pass
    class Slotted:
        __slots__ = ("slot",)
    class Pair(tuple): pass
    class Table(dict): pass
    Record = collections.namedtuple("Record", "step logits")

    def plain(**attributes):
        made = Plain()
        for name, value in attributes.items():
            setattr(made, name, value)
        return made

    sizes = iter(range(1, 100))
    def next_buffer(): return bytearray((1 << 16) + next(sizes))

    LIST = [None, next_buffer()]
    TUPLE = (next_buffer(),)
    DICT = {"key": next_buffer(), 7: next_buffer()}
    SET = {plain(in_set=next_buffer())}
    FROZEN = frozenset([plain(in_frozenset=next_buffer())])
    KEYS = {plain(in_key=next_buffer()): None}
    ORDERED = collections.OrderedDict(first=next_buffer())
    DEFAULTS = collections.defaultdict(list, first=[next_buffer()])
    DEQUE = collections.deque([None] * 150 + [next_buffer()])
    INLINE = plain(inline=next_buffer())
    MATERIALISED = plain(own=next_buffer()); vars(MATERIALISED)
    SLOTTED = Slotted(); SLOTTED.slot = next_buffer()
    PAIR = Pair((1, 2, 3)); PAIR.extra = next_buffer()
    TABLE = Table(item=next_buffer()); TABLE.extra = next_buffer()
    RECORD = Record(0, next_buffer())
    SPACE = types.SimpleNamespace(field=next_buffer())
    Slotted.shared = next_buffer()
    METHOD = plain(bound=next_buffer()).method
    PARTIAL = functools.partial(print, next_buffer(), end=next_buffer())
    CLOSURE = (lambda captured: lambda: captured)(next_buffer())
    def with_defaults(a, positional=next_buffer(), *, keyword=next_buffer()): pass
    with_defaults.attribute = next_buffer()
    @functools.lru_cache(maxsize=4)
    def bounded(key): return next_buffer()
    @functools.cache
    def unbounded(key): return next_buffer()
    bounded(1), unbounded(2)
    def stream():
        chunk = next_buffer()
        yield
    GENERATOR = stream(); next(GENERATOR)
    async def handle():
        body = next_buffer()
        await asyncio.sleep(0)
    COROUTINE = handle(); COROUTINE.send(None)
    def failing():
        scratch = next_buffer()
        raise ValueError(next_buffer())
    def caught():
        try: failing()
        except ValueError as error: return error
    ERROR = caught()
    LOCAL = threading.local(); LOCAL.mine = next_buffer()
    VARIABLE = contextvars.ContextVar("request"); VARIABLE.set(next_buffer())
    for number in range(200): contextvars.ContextVar("other").set(number)
    VIEW = memoryview(next_buffer())
    QUEUE = queue.SimpleQueue(); QUEUE.put(next_buffer())
    atexit._clear(); atexit.register(len, next_buffer())
    BYTES = bytes(next_buffer())
    KEY = Plain(); WEAK_KEYS = weakref.WeakKeyDictionary({KEY: next_buffer()})
    started = threading.Event()
    def work():
        working = next_buffer()
        started.set()
        threading.Event().wait()
    # In a free-threaded build a thread inherits the context that it is started in.
    contextvars.Context().run(threading.Thread(target=work, daemon=True).start); started.wait()
"""

OWNERS = [
    "__main__.LIST[1]",
    "__main__.TUPLE[0]",
    "__main__.DICT['key']",
    "__main__.DICT[7]",
    "__main__.SET[<element>].in_set",
    "__main__.FROZEN[<element>].in_frozenset",
    "__main__.KEYS[<key>].in_key",
    "__main__.ORDERED['first']",
    "__main__.DEFAULTS['first'][0]",
    "__main__.DEQUE[150]",
    "__main__.INLINE.inline",
    "__main__.MATERIALISED.own",
    "__main__.SLOTTED.slot",
    "__main__.PAIR.extra",
    "__main__.TABLE['item']",
    "__main__.TABLE.extra",
    "__main__.RECORD.logits",
    "__main__.SPACE.field",
    "__main__.Slotted.shared",
    "__main__.METHOD.__self__.bound",
    "__main__.PARTIAL.args[0]",
    "__main__.PARTIAL.keywords['end']",
    "__main__.CLOSURE captures captured",
    "__main__.with_defaults default positional",
    "__main__.with_defaults default keyword",
    "__main__.with_defaults.attribute",
    "__main__.bounded[1]",
    "__main__.unbounded[2]",
    "__main__.GENERATOR local chunk",
    "__main__.COROUTINE local body",
    "__main__.ERROR.__traceback__.tb_next.tb_frame local scratch",
    "__main__.ERROR.args[0]",
    "__main__.LOCAL.mine",
    "<thread PID>.<context> ContextVar('request')",
    "__main__.VIEW.obj",
    "__main__.QUEUE.<items>[0]",
    "<atexit handlers>[1][0]",
    "__main__.BYTES",
    "__main__.KEY → weak-keyed value",
    "<running frame of work> local working",
]


def test_every_kind_of_holder_is_named(every_python, tmp_path):
    with Script(tmp_path, HOLDERS, every_python) as script:
        found = script.report("tensors")
        expected = "\n".join(OWNERS)
        if script.version >= (3, 13):  # a SimpleQueue has no list inside
            expected = expected.replace(".<items>", "")
        if script.version >= (3, 14):  # each exit handler is a tuple
            expected = expected.replace("handlers>", "handlers>[0]")
    ours = sorted((b["bytes"], b["owner"]) for b in found["buffers"] if b["bytes"] < 65536 + 100)
    owners = [owner.replace(str(script.pid), "PID") for _, owner in ours]
    assert owners == expected.splitlines()
    assert found["warnings"] == []


CYCLES = {
    "partial": (
        """
        import functools
        class Job:
            def __init__(self):
                self.data = big()
                self.run = functools.partial(print, self)  # HERE
        Job()
        """,
        "Job.run",
        "partial",
    ),
    "closure_over_self": (
        """
        class Job:
            def __init__(self):
                self.data = big()
                self.size = lambda: len(self.data)  # HERE
        Job()
        """,
        "<lambda> captures self",
        "weakref.proxy(self)",
    ),
    "slots_without_weakref": (
        """
        class Node:
            __slots__ = ("above", "below", "data")
            def __init__(self, above):
                self.above = above  # HERE
                self.below = Node(self) if above is None else None
                self.data = big()
        Node(None)
        """,
        "Node.above",
        "lacks '__weakref__'",
    ),
    "dict_that_is_its_own_namespace": (
        """
        class Config(dict):
            def __init__(self):
                self.__dict__ = self  # HERE
                self.data = big()
        Config()
        """,
        "Config.__dict__",
        "__getattr__",
    ),
    "thread_local_of_a_dead_object": (
        """
        import threading
        class Job:
            def __init__(self):
                self.local = threading.local()
                self.local.data = big()
                self.me = self  # HERE
        Job()
        """,
        "Job.me",
        "its own object",
    ),
    "class_made_in_a_function": (
        """
        def make(table):
            class Lookup:
                def get(self, index):
                    return table[index]  # HERE
        make(big())
        """,
        "Lookup.get captures table",
        "Stop capturing table",
    ),
}


@pytest.mark.parametrize("name", CYCLES)
def test_a_cycle_gets_its_edge_line_and_advice(name, python, tmp_path):
    source, label, advice = CYCLES[name]
    with Script(tmp_path, source, python) as script:
        finding = script.report()["findings"][0]
        fix = finding["fixes"][0]
        assert (finding["kind"], labels(finding)) == ("cycle", [label])
        assert fix["sites"][0] == {"file": str(script.path), "line": script.line_of("# HERE")}
        assert advice in fix["advice"]


@pytest.mark.parametrize(
    ("after_yield", "label"),
    [
        ("pass", "stream() local chunk"),
        ("print(chunk)", "__main__.OPEN[*]"),
        ("chunk = None; print(chunk)", "stream() local chunk"),
    ],
)
def test_a_local_is_blamed_only_if_it_is_not_read_again(after_yield, label, every_python, tmp_path):
    source = f"""
    OPEN = []
    def stream():
        chunk = big()
        yield
        {after_yield}
    for _ in range(3):
        OPEN.append(stream())
        next(OPEN[-1])
    """
    with Script(tmp_path, source, every_python) as script:
        assert labels(script.report()["findings"][0]) == [label]


def test_a_local_that_a_finally_block_reads_is_not_blamed(every_python, tmp_path):
    source = """
    def stream():
        chunk = big()
        try:
            while True:
                yield
        finally:
            chunk.clear()
    STREAM = stream(); next(STREAM)
    """
    with Script(tmp_path, source, every_python) as script:
        assert labels(script.report()["findings"][0]) == ["__main__.STREAM"]


@pytest.mark.parametrize("tracer", ["None", "lambda frame, *_: frame.f_trace or sys.gettrace()"])
def test_sites_are_found_in_specialised_and_traced_bytecode(tracer, every_python, tmp_path):
    source = f"""
    class Log:
        def __init__(self):
            self.rows = {{}}
        def add(self, key, value):
            for word in ("a", "b"):
                key += len(word)
            rows = self.rows
            rows[key if key else -1] = value  # HERE
    LOG = Log()
    sys.settrace({tracer})
    for key in range(2000):
        LOG.add(key, big() if key < 3 else None)
    """
    with Script(tmp_path, source, every_python) as script:
        finding = script.report()["findings"][0]
        assert labels(finding) == ["Log.rows[*]"]
        assert finding["fixes"][0]["sites"][0]["line"] == script.line_of("# HERE")


def test_weak_references_hold_nothing(every_python, tmp_path):
    source = """
    import weakref
    class Job:
        def __init__(self):
            self.me, self.data = self, big()
        def run(self): pass
    job = Job()
    WEAK = [weakref.ref(job), weakref.proxy(job), weakref.WeakSet([job]),
            weakref.WeakMethod(job.run), weakref.WeakValueDictionary(job=job),
            weakref.WeakKeyDictionary({job: big()})]
    weakref.finalize(job, len, big())
    del job
    """
    with Script(tmp_path, source, every_python) as script:
        (finding,) = script.report()["findings"]
        assert (finding["kind"], finding["bytes"]) == ("cycle", 3 << 20)
        script.ask("gc.collect()")
        assert script.report()["findings"] == []


def test_a_frozen_cycle_is_uncollectable(every_python, tmp_path):
    source = """
    def leak():
        items = [big()]
        items.append(items)
    leak()
    gc.freeze()
    gc.collect()
    """
    with Script(tmp_path, source, every_python) as script:
        assert script.report()["findings"][0]["kind"] == "uncollectable"


def test_a_cycle_that_native_code_holds_is_no_leak(python, tmp_path):
    source = """
    def leak():
        items = [big()]
        items.append(items)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(items))
        return (ctypes.c_void_p * 4)(id(items))
    KEEPER = leak()
    """
    with Script(tmp_path, source, python) as script:
        (finding,) = script.report()["findings"]
        assert (finding["verdict"], finding["kind"]) == ("held", "retained")


def test_a_weak_key_whose_callback_removes_nothing_still_holds_its_value(python, tmp_path):
    source = """
    import weakref
    class Job: pass
    job = Job(); job.me = job
    NOTES = {weakref.ref(job, lambda reference: None): big()}
    del job
    """
    with Script(tmp_path, source, python) as script:
        assert script.report()["findings"][0]["kind"] == "retained"


def test_what_a_running_loop_iterates_over_is_held_by_its_frame(every_python, tmp_path):
    source = """
    def train():
        for _ in [None, big()]:
            print("READY", flush=True)
            sys.stdin.read()
    train()
    """
    with Script(tmp_path, source, every_python) as script:
        (trace,) = script.report()["findings"][0]["traces"]
    assert trace["start"]["description"] == "running frame of train"


def test_dead_classes_get_no_fix_that_would_not_free_them(python, tmp_path):
    with Script(tmp_path, "for _ in range(5000): type('Made', (), {})", python) as script:
        (finding,) = script.report()["findings"]
    assert finding["instances"] >= 5000
    assert (finding["bytes"], finding["fixes"]) == (0, [])


def test_the_site_in_the_code_that_makes_the_class_comes_first(python, tmp_path):
    source = """
    class Other: pass
    class Job: pass
    def unrelated():
        other = Other()
        other.me = other
    def leak():
        job = Job()
        job.me = job  # HERE
        job.data = big()
    leak()
    """
    with Script(tmp_path, source, python) as script:
        sites = script.report()["findings"][0]["fixes"][0]["sites"]
        assert sites[0]["line"] == script.line_of("# HERE")
