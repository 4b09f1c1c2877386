"""Builds instances of the standard library's C types, each with objects that nothing else holds.

The caller's working directory must be a scratch folder, since a constructor may take a string for
the name of a file.
"""

import _string
import array
import ast
import asyncio
import bz2
import codecs
import collections
import contextlib
import contextvars
import cProfile
import csv
import ctypes
import datetime
import decimal
import functools
import gc
import importlib
import io
import itertools
import json
import operator
import os
import pickle
import pkgutil
import queue
import re
import sqlite3
import ssl
import struct
import sys
import threading
import time
import types
import typing
import weakref
import zlib
import zoneinfo
from xml.etree import ElementTree
from xml.parsers import expat

COPIES = 3
HEAP_TYPE, TP_DEALLOC, IMMORTAL = 1 << 9, 52, 1 << 29
# CPython's own tests and examples, some of which misbehave on purpose.
TEST_MODULES = ("_test", "_ctypes_test", "_xxtest", "xx")
# Types that act on the world outside the process, or that are unsafe without their usual factory.
NOT_GUESSED = (
    "_curses",
    "_dbm",
    "_gdbm",
    "_remote_debugging",
    "_socket",
    "_tkinter",
    "ossaudiodev",
)

SERIALS = itertools.count(10**6)
LOOP = asyncio.new_event_loop()
KEPT = []


class Thing:
    def method(self, *_):
        return 0


class Zone(datetime.tzinfo):
    pass


def number():
    return next(SERIALS)


def text():
    return f"text{number()}"


def data():
    return text().encode().ljust(16)


def things():
    return [Thing(), Thing(), Thing()]


def mapping():
    return {Thing(): Thing(), text(): Thing()}


def function():
    held = Thing()
    return lambda *_, **__: held


def after(value, *steps):
    """`value`, after each of the steps has been done to it."""
    for step in steps:
        step(value)
    return value


def begun(iterable):
    return after(iter(iterable), next)


def having(value, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def generator(held):
    for thing in things():
        yield held, thing


async def coroutine(held):
    await asyncio.sleep(0)
    return held


async def asynchronous_generator(held):
    yield held


def raised():
    try:
        raise ValueError(Thing()) from KeyError(Thing())
    except ValueError as error:
        return error


def variable():
    default = Thing()
    return contextvars.ContextVar(text(), default=default)


def context():
    filled = contextvars.Context()
    for _ in range(40):
        filled.run(variable().set, Thing())
    return filled


def token():
    setting, scope = variable(), contextvars.Context()
    scope.run(setting.set, Thing())
    return scope.run(setting.set, Thing())


def future():
    pending = LOOP.create_future()
    for _ in range(3):
        pending.add_done_callback(function(), context=context())
    return pending


def task():
    async def wait(held):
        await future()

    waiting = LOOP.create_task(wait(Thing()), name=text())
    LOOP.run_until_complete(asyncio.sleep(0))
    return waiting


def database():
    connection = having(sqlite3.connect(":memory:"), row_factory=sqlite3.Row)
    connection.create_function(text(), 1, function())
    connection.create_collation(text(), function())
    connection.set_authorizer(Thing().method)
    connection.set_progress_handler(Thing().method, 1000)
    connection.set_trace_callback(function())
    return connection


def cursor():
    return database().execute(f"select '{text()}' as {text()} union select 2")


def element():
    children = f"<b {text()}='{text()}'>{text()}&amp;{text()}</b>{text()}" * 6
    return ElementTree.fromstring(f"<a>{text()}{children}</a>")


def tls_context():
    return having(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), sni_callback=function())


def time_zone():
    header = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 2, 2, 8)
    body = struct.pack(">2l2blbblbb", 0, 10**7, 0, 1, 60, 0, 0, 120, 0, 4) + b"ABC\0DEF\0"
    return zoneinfo.ZoneInfo.from_file(io.BytesIO(header + body), key=text())


def structure():
    fields = [(text(), ctypes.py_object), (text(), ctypes.c_char_p)]
    return type(text(), (ctypes.Structure,), {"_fields_": fields})(Thing(), data())


def slotted():
    return having(type(text(), (), {"__slots__": ("slot",)})(), slot=Thing())


def directory_entry():
    with os.scandir(os.path.dirname(__file__)) as listing:
        return after(next(listing), os.DirEntry.stat)


def pattern():
    return after(re.compile(f"(?P<{text()}>t)"), lambda _: re.purge())


def weakly(make):
    target = function()
    return [target, make(target, function())]


def from_source(source, since):
    """For what older versions lack. The source defines `result`."""
    names = {"Thing": Thing, "result": None}
    if sys.version_info >= since:
        exec(source, names)
    return names["result"]


# Each gives an instance, or a list of them.
RECIPES = [
    lambda: [things(), tuple(things()), set(things()), frozenset(things()), mapping()],
    lambda: [begun(make(things())) for make in (list, tuple, set, collections.deque)],
    lambda: [reversed(make(things())) for make in (list, tuple, collections.deque)],
    lambda: [begun(value) for value in (text(), "é" + text(), data(), bytearray(data()))],
    lambda: [
        use(view(kind(mapping())))
        for kind in (dict, collections.OrderedDict)
        for view in map(operator.methodcaller, ("keys", "values", "items"))
        for use in (lambda same: same, begun, reversed)
    ],
    lambda: [range(number() << 70), begun(range(number() << 70)), slice(*things())],
    lambda: [iter(function(), Thing()), begun(enumerate(things(), number() << 70))],
    lambda: [begun(map(function(), things(), things())), filter(function(), things())],
    lambda: [memoryview(data())[1:], iter(memoryview(bytearray(data())))],
    lambda: [function(), function().__closure__[0], Thing().method, things().append],
    lambda: [things().__len__, super(Thing, Thing()), property(function(), function(), doc=text())],
    lambda: [slotted(), type(slotted()).slot, vars(type(text(), (), {}))["__dict__"]],
    lambda: [compile(f"{text()} = {text()!r}", text(), "exec"), ast.parse(text())],
    lambda: [generator(Thing()), begun(generator(Thing())), begun(generator(Thing())).gi_frame],
    lambda: [after(coroutine(Thing()), lambda c: c.send(None)), coroutine(Thing()).__await__()],
    lambda: [asynchronous_generator(Thing()), asynchronous_generator(Thing()).asend(Thing())],
    lambda: asynchronous_generator(Thing()).athrow(ValueError(Thing())),
    lambda: [raised(), raised().__traceback__, OSError(number(), text(), text(), None, text())],
    lambda: [ImportError(text(), name=text(), path=text()), StopIteration(Thing())],
    lambda: SyntaxError(text(), (text(), number(), number(), text())),
    lambda: UnicodeDecodeError(text(), data(), 0, 1, text()),
    lambda: [UnicodeEncodeError(text(), text(), 0, 1, text())],
    lambda: [types.SimpleNamespace(held=Thing()), types.MappingProxyType(mapping())],
    lambda: [having(types.ModuleType(text()), held=Thing()), list[Thing()]],
    lambda: typing.TypeVar(text(), bound=type(text(), (), {})),
    lambda: from_source("result = iter(list[Thing()])", (3, 11)),
    lambda: from_source("result = int | list[Thing()]", (3, 10)),
    lambda: from_source("result = ExceptionGroup('a', [KeyError(Thing())])", (3, 11)),
    lambda: from_source("type A[T, *U, **P] = T\nresult = [A, *A.__type_params__]", (3, 12)),
    lambda: from_source("result = [t'{Thing()}', iter(t'a{Thing()}')]", (3, 14)),
    lambda: [_string.formatter_parser(text()), _string.formatter_field_name_split(text())[1]],
    lambda: weakly(weakref.ref) + weakly(weakref.proxy),
    lambda: [context(), token(), variable()],
    lambda: [context().keys(), begun(context().values()), begun(context().items())],
    lambda: [future(), iter(future()), task()],
    lambda: after(LOOP.create_future(), lambda done: done.set_result(Thing())),
    lambda: having(threading.local(), held=Thing()),
    lambda: after(queue.SimpleQueue(), *[lambda jobs: jobs.put(Thing())] * 3),
    lambda: [collections.defaultdict(function(), mapping()), collections.OrderedDict(mapping())],
    lambda: collections.deque(things() * 30, maxlen=80),
    lambda: collections.namedtuple("Pair", [text()])._make([Thing()]),
    lambda: functools.partial(function(), Thing(), keyword=Thing()),
    lambda: [after(functools.lru_cache(n)(function()), lambda f: f(Thing())) for n in (2, None)],
    lambda: functools.cmp_to_key(function())(Thing()),
    lambda: [operator.attrgetter(f"{text()}.{text()}"), operator.itemgetter(*things())],
    lambda: after(operator.methodcaller("method", Thing()), lambda call: call(Thing())),
    lambda: [begun(itertools.accumulate(things(), function())), begun(itertools.cycle(things()))],
    lambda: [begun(itertools.chain(things(), things())), itertools.count(number() << 70, 0.5)],
    lambda: [
        begun(make(things(), 2))
        for make in (
            itertools.combinations,
            itertools.combinations_with_replacement,
            itertools.islice,
            itertools.permutations,
            getattr(itertools, "batched", itertools.islice),
        )
    ],
    lambda: [begun(m(things(), things())) for m in (zip, itertools.product, itertools.zip_longest)],
    lambda: [begun(itertools.groupby(things(), function())), next(itertools.groupby(things()))[1]],
    lambda: after(list(itertools.tee(things())), lambda pair: next(pair[0])),
    lambda: [pattern(), pattern().match(text()), pattern().scanner(text())],
    lambda: [struct.Struct("I" + " " * (number() % 50)), begun(struct.iter_unpack("I", data()))],
    lambda: begun(array.array("B", data())),
    lambda: [os.stat(__file__), os.statvfs("/"), os.uname(), os.times(), directory_entry()],
    lambda: time.struct_time((2020, 1, 1, 0, 0, 0, 2, 1, 0, text(), number())),
    lambda: [datetime.datetime(2020, 1, 1, tzinfo=Zone()), datetime.time(tzinfo=Zone())],
    lambda: [datetime.timezone(datetime.timedelta(hours=1), text()), time_zone()],
    lambda: [decimal.Context(), decimal.localcontext(decimal.Context())],
    lambda: [io.BytesIO(data()).getbuffer(), after(io.StringIO(), lambda s: s.write(text()))],
    lambda: [make(io.BytesIO(data())) for make in (io.BufferedReader, io.BufferedRandom)],
    lambda: [io.BufferedWriter(io.BytesIO()), io.BufferedRWPair(io.BytesIO(), io.BytesIO())],
    lambda: after(io.TextIOWrapper(io.BytesIO(data()), "utf-8"), lambda s: s.read(1)),
    lambda: after(io.TextIOWrapper(io.BytesIO(), "utf-8"), *[lambda s: s.write(text())] * 2),
    lambda: [io.IncrementalNewlineDecoder(Thing(), True, text()), io.FileIO(__file__)],
    lambda: [get("shift_jis")(io.BytesIO()) for get in (codecs.getreader, codecs.getwriter)],
    lambda: codecs.getincrementalencoder("shift_jis")(text()),
    lambda: codecs.getincrementaldecoder("shift_jis")(text()),
    lambda: after(zlib.decompressobj(zdict=data()), lambda z: z.decompress(ZIPPED + data())),
    lambda: after(bz2.BZ2Decompressor(), lambda z: z.decompress(bz2.compress(b"", 1) + data())),
    lambda: after(pickle.Pickler(io.BytesIO()), lambda p: p.dump([text(), [data()]])),
    lambda: after(pickle.Unpickler(io.BytesIO(pickle.dumps([text()]))), pickle.Unpickler.load),
    lambda: [pickle.Pickler(io.BytesIO()).memo, pickle.Unpickler(io.BytesIO()).memo],
    lambda: pickle.PickleBuffer(data()),
    lambda: json.JSONDecoder(object_hook=function(), parse_int=function()).scan_once,
    lambda: json.encoder.c_make_encoder({}, function(), function(), None, text(), text(), 0, 0, 0),
    lambda: [begun(csv.reader([text(), text()])), csv.writer(io.StringIO(), lineterminator=text())],
    lambda: [database(), cursor(), cursor().fetchone()],
    # Until 3.10. A connection's borrows its factory, and one that fails to start really leaks.
    lambda: [kind(function()) for kind in c_types() if name_of(kind) == "sqlite3.Cache"],
    lambda: [element(), after(element().iter(), next, next), begun(element().itertext())],
    lambda: after(ElementTree.XMLParser(), lambda p: p.feed(f"<a><{text()}>{text()}")),
    lambda: after(ElementTree.TreeBuilder(), lambda b: (b.start(text(), {}), b.data(text()))),
    lambda: having(expat.ParserCreate(), StartElementHandler=function(), CommentHandler=function()),
    lambda: [tls_context(), tls_context().wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), True)],
    lambda: [structure(), ctypes.pointer(structure()), ctypes.byref(structure())],
    lambda: [ctypes.py_object(Thing()), (ctypes.py_object * 3)(*things())],
    lambda: [ctypes.CFUNCTYPE(None)(function()), ctypes.c_int.from_buffer(bytearray(data()))],
    lambda: after(cProfile.Profile(), lambda profile: profile.runcall(eval("lambda: [].copy()"))),
]
ZIPPED = zlib.compress(b"")

# What is tried on every other type. There are no small numbers, which could name a descriptor.
GUESSES = [
    lambda: (function(), things()),
    lambda: (things(), function()),
    lambda: (function(),),
    lambda: (things(),),
    lambda: ([Thing() for _ in range(20)],),
    lambda: (text(),),
    lambda: (data(),),
]


def import_extension_modules():
    folders = [folder for folder in sys.path if folder.endswith("lib-dynload")]
    for name in [
        *sys.builtin_module_names,
        *(found.name for found in pkgutil.iter_modules(folders)),
    ]:
        if not name.startswith(TEST_MODULES):
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


def is_c_type(kind):
    """Every class statement gets the same deallocator."""
    slot = ctypes.pythonapi.PyType_GetSlot
    slot.argtypes, slot.restype = [ctypes.c_void_p, ctypes.c_int], ctypes.c_void_p
    return not kind.__flags__ & HEAP_TYPE or slot(id(kind), TP_DEALLOC) != slot(
        id(Thing), TP_DEALLOC
    )


def name_of(kind):
    return f"{kind.__module__}.{kind.__qualname__}"


def c_types():
    found, unvisited = {}, [object]
    while unvisited:
        kind = unvisited.pop()
        if id(kind) not in found:
            found[id(kind)] = kind
            unvisited += type.__subclasses__(kind)
    return sorted(filter(is_c_type, found.values()), key=name_of)


def guessed(kind):
    if hasattr(kind, "n_fields"):  # a struct sequence, with its hidden fields
        with contextlib.suppress(TypeError):
            return [kind([Thing() for _ in range(kind.n_fields)])]
    for arguments in GUESSES:
        with contextlib.suppress(Exception):
            return [kind(*arguments())]
    return []


def one_of_each():
    instances = []
    for recipe in RECIPES:
        made = recipe()
        instances += made if type(made) is list else [made]
    covered = {id(type(instance)) for instance in instances}
    for kind in c_types():
        if id(kind) not in covered and not name_of(kind).startswith(NOT_GUESSED):
            instances += guessed(kind)
    return [instance for instance in instances if instance is not None]


def warm_up():
    """Fills the caches and the static variables that only a first use fills."""
    import_extension_modules()
    # Kept, because some versions of CPython crash when they collect some of these.
    KEPT.extend(one_of_each())
    gc.collect()


def build():
    for _ in range(COPIES):
        KEPT.extend(one_of_each())
    gc.collect()


def is_counted(value):
    is_static_type = isinstance(value, type) and not value.__flags__ & HEAP_TYPE
    return not is_static_type and sys.getrefcount(value) < IMMORTAL


def referents():
    """For each instance: its address, its type, and the address and type of each referent."""
    return [
        (
            id(instance),
            name_of(type(instance)),
            [(id(r), name_of(type(r))) for r in gc.get_referents(instance) if is_counted(r)],
        )
        for instance in KEPT
    ]


def covered_types():
    return sorted({name_of(type(instance)) for instance in KEPT if is_c_type(type(instance))})
