"""Programs that leak nothing, and keep megabytes alive only through the standard library's C code.

Each public function is one program. It returns what it keeps.
"""

from _main import blobs, callbacks, serve, texts


class _Record:
    def __init__(self, payload=None):
        self.payload = payload

    def method(self, *_):
        return 0


def _each(make, payloads):
    return [make(payload) for payload in payloads]


def _advanced(iterator):
    next(iterator)
    return iterator


def _in_threads(work, payloads):
    """Returns when each thread has called `started()`, its last step before it blocks."""
    import threading

    running = threading.Semaphore(0)
    for payload in payloads:
        box = [payload]
        threading.Thread(target=work, args=(box.pop, running.release), daemon=True).start()
        running.acquire()


# Struct sequences, some of whose fields lie past the length of the tuple.


def stat_results():
    import os

    return [os.stat(__file__) for _ in range(15_000)]


def directory_entries_with_cached_stats():
    import os

    entries = []
    while len(entries) < 10_000:
        with os.scandir(os.path.dirname(os.__file__)) as listing:
            entries += [entry for entry in listing if entry.stat(follow_symlinks=False)]
    return entries


def local_times():
    import time

    return [time.localtime(1e9 + hour * 3600) for hour in range(30_000)]


def times_with_long_zone_names():
    import time

    return [time.struct_time((2020, 1, 1, 0, 0, 0, 2, 1, 0, zone, 0)) for zone in texts()]


def password_entries():
    import pwd

    return [pwd.struct_passwd(("user", "x", 1000, 1000, text, "/", "/bin/sh")) for text in texts()]


def file_system_and_resource_usage():
    import os
    import resource

    return [(os.statvfs("/"), resource.getrusage(resource.RUSAGE_SELF)) for _ in range(8000)]


# XML


def parsed_element_text():
    from xml.etree import ElementTree

    return [ElementTree.fromstring(f"<a><b>{text}</b></a>") for text in texts()]


def parsed_element_text_in_pieces():
    from xml.etree import ElementTree

    line = "word " * 20 + "&amp;\n"
    return ElementTree.fromstring("<a>" + f"<b>{line * 10}</b>{line * 10}" * 1500 + "</a>")


def element_tails_attributes_and_children():
    from xml.etree import ElementTree

    root = ElementTree.Element("root")
    for text in texts():
        ElementTree.SubElement(root, "child", title=text[:30_000]).tail = text[30_000:]
    return root


def element_iterators_midway():
    from xml.etree import ElementTree

    trees = (ElementTree.fromstring(f"<a><b><c/><d x='{text}'/></b></a>") for text in texts())
    return [_advanced(_advanced(tree.iter())) for tree in trees]


def half_fed_pull_parsers():
    from xml.etree import ElementTree

    def feed(text):
        parser = ElementTree.XMLPullParser(["start", "end"])
        parser.feed(f"<log><entry>{text}</entry><entry>open")
        return parser

    return _each(feed, texts())


def expat_handlers():
    from xml.parsers import expat

    def parse(handler):
        parser = expat.ParserCreate()
        parser.StartElementHandler = handler
        parser.Parse("<a><b/>")
        return parser

    return _each(parse, callbacks())


# Contexts and asyncio


def copied_contexts():
    import contextvars

    request = contextvars.ContextVar("request")
    contexts = []
    for blob in blobs():
        contexts.append(contextvars.copy_context())
        contexts[-1].run(request.set, blob)
    return contexts


def context_with_many_variables():
    import contextvars

    for number, blob in enumerate(blobs(1024)):
        contextvars.ContextVar(f"variable{number}").set(blob)


def context_tokens_and_defaults():
    import contextvars

    def replace(blob):
        variable = contextvars.ContextVar("setting", default=blob[1:])
        variable.set(blob)
        return variable.set(None)

    return _each(replace, blobs())


def threads_inside_a_nested_context():
    import contextvars
    import threading

    request, never = contextvars.ContextVar("request"), threading.Event()

    def work(take, started):
        request.set(take())
        contextvars.Context().run(lambda: (started(), never.wait()))

    _in_threads(work, blobs(8))


def futures_with_results_and_callbacks():
    import asyncio

    loop = asyncio.new_event_loop()
    done, pending = [], []
    for blob in blobs():
        done.append(loop.create_future())
        done[-1].set_result(blob)
    for callback in callbacks():
        pending.append(loop.create_future())
        pending[-1].add_done_callback(callback)
    return loop, done, pending


def tasks_waiting_on_a_queue():
    import asyncio

    async def consume(blob, queue):
        return blob + await queue.get()

    async def start():
        queue = asyncio.Queue()
        tasks = [asyncio.create_task(consume(blob, queue)) for blob in blobs()]
        await asyncio.sleep(0)
        return tasks

    loop = asyncio.new_event_loop()
    return loop, loop.run_until_complete(start())


def event_loop_running_in_a_thread():
    import asyncio

    def work(take, started):
        loop = asyncio.new_event_loop()
        loop.call_later(86_400, len, take())
        loop.call_soon(started)
        loop.run_forever()

    _in_threads(work, blobs(4))


def asynchronous_generators_midway():
    async def chunks(blob):
        yield blob[:1]
        yield blob[1:]

    return [chunks(blob).asend(None) for blob in blobs()]


# SQLite


def _database():
    import sqlite3

    return sqlite3.connect(":memory:")


def sqlite_functions():
    database = _database()
    for number, function in enumerate(callbacks()):
        database.create_function(f"score{number}", 1, function)
    database.execute("select score0(1)").fetchall()
    return database


def sqlite_collations():
    database = _database()
    for number, compare in enumerate(callbacks()):
        database.create_collation(f"order{number}", compare)
    return database


def sqlite_aggregates():
    database = _database()
    for number, blob in enumerate(blobs()):
        members = {"table": blob, "step": _Record.method, "finalize": _Record.method}
        database.create_aggregate(f"total{number}", 1, type("Total", (), members))
    return database


def sqlite_hooks():
    def connect(hook):
        database = _database()
        database.set_authorizer(hook)
        database.set_trace_callback(hook)
        database.set_progress_handler(hook, 1000)
        return database

    return _each(connect, callbacks())


def sqlite_rows_and_open_cursors():
    import sqlite3

    database = _database()
    database.row_factory = sqlite3.Row
    database.execute("create table files (body)")
    database.executemany("insert into files values (?)", ((blob,) for blob in blobs()))
    rows = database.execute("select * from files").fetchall()
    return rows, [_advanced(database.execute("select * from files")) for _ in range(8)]


def sqlite_statement_cache():
    database = _database()
    for text in texts():
        database.execute(f"select 1 -- {text}").fetchall()
    return database


# ctypes


def ctypes_callbacks():
    import ctypes

    return _each(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int), callbacks())


def ctypes_object_arrays():
    import ctypes

    return (ctypes.py_object * 32)(*blobs())


def ctypes_structures_with_strings():
    import ctypes

    class Message(ctypes.Structure):
        _fields_ = [("size", ctypes.c_size_t), ("body", ctypes.c_char_p)]

    return [ctypes.pointer(Message(len(blob), blob)) for blob in blobs()]


def ctypes_views_and_references():
    import ctypes

    return [ctypes.byref(ctypes.c_int.from_buffer(bytearray(blob), 64)) for blob in blobs()]


def ctypes_foreign_functions_with_checks():
    import ctypes

    def bind(check):
        function = ctypes.CDLL(None)["getpid"]
        function.argtypes, function.errcheck = [], check
        function()
        return function

    return _each(bind, callbacks())


# Numbers, dates and text


def decimal_ledger():
    import decimal

    return [decimal.Decimal(cents).scaleb(-2) for cents in range(30_000)]


def decimal_contexts():
    import decimal

    contexts = [decimal.Context(prec=digits) for digits in range(1, 10_000)]
    return [(context.flags, decimal.localcontext(context)) for context in contexts]


def ranges_and_slices_of_huge_numbers():
    numbers = (int.from_bytes(blob, "big") for blob in blobs(64))
    return [(iter(range(number, number + 3)), slice(number)) for number in numbers]


def datetimes_with_their_own_zones():
    import datetime

    zones = (datetime.timezone(datetime.timedelta(hours=1), name) for name in texts())
    return [datetime.datetime(2020, 1, 1, tzinfo=zone) for zone in zones]


def times_of_day_with_custom_zones():
    import datetime

    class Zone(_Record, datetime.tzinfo):
        pass

    return [datetime.time(12, tzinfo=Zone(blob)) for blob in blobs()]


def time_zones_with_transitions():
    import io
    import struct
    import zoneinfo

    # Built here, because a machine need not have a zone database.
    count = 100
    data = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, count, count, 4)
    data += struct.pack(f">{count}l", *range(0, count * 10**7, 10**7)) + bytes(range(count))
    data += b"".join(struct.pack(">lbb", 60 * minutes, 0, 0) for minutes in range(count)) + b"ABC\0"
    return [zoneinfo.ZoneInfo.from_file(io.BytesIO(data), key=key) for key in texts(512)]


def regular_expression_matches():
    import re

    return [re.match(r"(?P<name>t\d+)(x)", text) for text in texts()]


def regular_expression_scanners():
    import re

    return [_advanced(re.finditer(rb"\w", bytearray(blob))) for blob in blobs()]


def compiled_patterns_and_templates():
    import re

    patterns = [re.compile(f"(?P<{name}>a)") for name in texts(4096) if name[3] == "x"]
    for number, pattern in enumerate(patterns):
        pattern.sub(rf"\1 {number}", "a")
    return patterns, [patterns[0].scanner(text) for text in texts()]


def strings_with_cached_encodings():
    import sqlite3

    database = sqlite3.connect(":memory:")
    names = ["é" + text for text in texts()]
    for name in names:
        database.execute("select length(?)", (name,)).fetchall()
    return names


def format_string_parsers():
    import string

    return [_advanced(string.Formatter().parse("{0} " + text)) for text in texts()]


def incremental_cjk_codecs():
    import codecs
    import io

    return [codecs.getreader("shift_jis")(io.BytesIO(blob)) for blob in blobs()]


# Serialisation


def pickler_memos():
    import io
    import pickle

    pickler = pickle.Pickler(io.BytesIO())
    for text in texts():
        pickler.dump([text])
    return pickler


def unpickler_memos():
    import io
    import pickle

    unpickler = pickle.Unpickler(io.BytesIO(pickle.dumps(list(texts()), protocol=2)))
    unpickler.load()
    return unpickler


def pickle_buffers():
    import pickle

    return [pickle.PickleBuffer(bytearray(blob)) for blob in blobs()]


def json_decoders_with_hooks():
    import json

    return [json.JSONDecoder(object_hook=hook).scan_once for hook in callbacks()]


def csv_readers_midway():
    import csv

    return [_advanced(csv.reader(["name,body", f"a,{text}"])) for text in texts()]


def csv_writers_and_dialects():
    import csv
    import io

    return [csv.writer(io.StringIO(), lineterminator=text) for text in texts()]


def struct_formats():
    import struct

    return [struct.Struct("<I" + " " * size + "d") for size in range(65_000, 65_064)]


def struct_unpack_iterators():
    import struct

    return [_advanced(struct.iter_unpack("<II", blob)) for blob in blobs()]


def syntax_trees_and_code():
    import ast

    trees = [ast.parse(f"name = {text!r}") for text in texts()]
    return trees[::2], [compile(tree, "<generated>", "exec") for tree in trees[1::2]]


# Streams and buffers


def byte_streams_with_exported_views():
    import io

    return [io.BytesIO(blob).getbuffer() for blob in blobs()]


def string_streams_that_accumulate():
    import io

    stream = io.StringIO()
    stream.writelines(texts())
    return stream


def text_streams_with_pending_writes():
    import io

    def write(text):
        stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
        stream.write(text[:2000])
        stream.write(text[2000:])
        return stream

    return _each(write, texts(1024))


def text_streams_read_midway():
    import io

    streams = [io.TextIOWrapper(io.BufferedReader(io.BytesIO(blob)), "utf-8") for blob in blobs()]
    for stream in streams:
        stream.read(10)
    return streams


def sliced_memory_views():
    return [memoryview(blob)[100:200].cast("I") for blob in blobs()]


def array_iterators_and_mapped_memory():
    import array
    import mmap

    arrays = [iter(array.array("B", blob)) for blob in blobs()]
    return arrays, [memoryview(mmap.mmap(-1, 1 << 16)) for _ in range(16)]


def zlib_streams_with_leftovers():
    import zlib

    def decompress(blob):
        stream = zlib.decompressobj(zdict=blob[:32_000])
        stream.decompress(zlib.compress(b"header") + blob)
        return stream

    return _each(decompress, blobs())


def bz2_and_lzma_streams_with_leftovers():
    import bz2
    import lzma

    headers = {bz2.BZ2Decompressor: bz2.compress(b"a", 1)}
    headers[lzma.LZMADecompressor] = lzma.compress(b"a", preset=0)
    streams = []
    for blob in blobs(16):
        for kind, header in headers.items():
            streams.append(kind())
            streams[-1].decompress(header + blob[::2])
    return streams


def tls_contexts_with_callbacks():
    import ssl

    def configure(callback):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = callback
        return context

    return _each(configure, callbacks())


def tls_handshakes_in_memory():
    import contextlib
    import ssl

    def greet(blob):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.settings = blob
        client = context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="a.invalid")
        with contextlib.suppress(ssl.SSLWantReadError):
            client.do_handshake()
        return client

    return _each(greet, blobs(16))


# Containers and iterators


def teed_iterators():
    import itertools

    ahead, behind = itertools.tee(blobs(256))
    sum(map(len, ahead))
    return behind


def cycles_and_chains():
    import itertools

    return [itertools.chain([1], _advanced(itertools.cycle([blob]))) for blob in blobs()]


def combinatoric_iterators():
    import itertools

    pairs = (_advanced(itertools.permutations([blob, 1])) for blob in blobs())
    return [_advanced(itertools.product(pair, "ab")) for pair in pairs]


def groups_and_running_totals():
    import itertools

    groups = [next(itertools.groupby([text], key=str.upper))[1] for text in texts()]
    return groups, [_advanced(itertools.accumulate([1 << 20_000, 1])) for _ in range(500)]


def rotated_deques():
    import collections

    window = collections.deque(blobs(1024), maxlen=900)
    window.rotate(77)
    return reversed(window)


def reordered_dictionaries():
    import collections

    recent = collections.OrderedDict((text, None) for text in texts())
    recent.move_to_end(next(iter(recent)))
    return _advanced(iter(recent.items()))


def simple_queues():
    import queue

    jobs = queue.SimpleQueue()
    for blob in blobs():
        jobs.put(blob)
    jobs.get()
    return jobs


def bounded_function_caches():
    import functools

    @functools.lru_cache(maxsize=48)
    def shout(text):
        return text.upper()

    sum(len(shout(text)) for text in texts())
    return shout


def partials_and_sort_keys():
    import functools

    return [functools.cmp_to_key(max)(functools.partial(len, blob)) for blob in blobs()]


def operator_getters_and_callers():
    import operator

    callers = [operator.methodcaller("startswith", blob) for blob in blobs()]
    for caller in callers:
        caller(b"")
    return callers, [operator.itemgetter(text[:20_000]) for text in texts()]


def instances_of_subclassed_builtins():
    kinds = [type("Tagged", (base,), {}) for base in (int, tuple, bytes, str, float, frozenset)]
    values = []
    for number, blob in enumerate(blobs(36)):
        values.append(kinds[number % len(kinds)]())
        values[-1].tag = blob
    return values


# The interpreter's own registries


def weak_references_with_callbacks():
    import weakref

    target = _Record()
    return target, [weakref.proxy(target, callback) for callback in callbacks()]


def signal_handlers():
    import signal

    for offset, handler in enumerate(callbacks(16)):
        signal.signal(signal.SIGRTMIN + offset, handler)


def exit_handlers():
    import atexit

    for blob in blobs():
        atexit.register(len, blob)


def fork_and_audit_hooks():
    import os
    import sys

    for hook in callbacks(8):
        os.register_at_fork(after_in_child=hook)
    for hook in callbacks(4):
        sys.addaudithook(hook)


def codec_error_handlers():
    import codecs

    for number, handler in enumerate(callbacks()):
        codecs.register_error(f"handler{number}", handler)


def profiled_generated_functions():
    import cProfile

    profile = cProfile.Profile()
    for text in texts():
        profile.runcall(eval(f"lambda: {text!r}"))
    return profile


def traced_allocations():
    import tracemalloc

    # Only the tracer's tables keep the names of the files.
    tracemalloc.start()
    return [eval(compile("bytearray(100)", name, "eval")) for name in texts()]


def generic_aliases():
    import typing

    return [list[typing.Annotated[int, _Record(blob)]] for blob in blobs()]


def type_variables():
    import typing

    return [typing.TypeVar("T", bound=type("Bound", (), {"table": blob})) for blob in blobs()]


def classes_with_long_names_and_slots():
    return [type(name, (), {"__slots__": ("value",)})() for name in texts()]


def exceptions_with_tracebacks():
    def fail(blob):
        try:
            blob.decode("utf-32")
        except UnicodeDecodeError as error:
            return error

    return _each(fail, blobs())


def generators_paused_in_a_handler():
    def retry(take):
        try:
            raise OSError(2, "missing", take())
        except OSError:
            yield

    return [_advanced(retry([text].pop)) for text in texts()]


# Threads, whose C frames hold the only reference.


def thread_local_values():
    import threading

    local, never = threading.local(), threading.Event()

    def work(take, started):
        local.value = take()
        started()
        never.wait()

    _in_threads(work, blobs(8))


def threads_blocked_writing_to_a_pipe():
    import os

    def work(take, started):
        _, end = os.pipe()
        started()
        os.write(end, take())

    _in_threads(work, blobs(2))


def threads_blocked_reading_from_a_pipe():
    import os

    def work(_, started):
        end, _ = os.pipe()
        started()
        os.read(end, 1 << 20)

    _in_threads(work, range(4))


def threads_blocked_inside_a_sort():
    import threading

    never = threading.Event()

    def work(take, started):
        def key(number):
            return take() if number == 0 else (started(), never.wait())

        sorted(range(2), key=key)

    _in_threads(work, blobs(8))


def threads_blocked_while_building_a_tuple():
    import threading

    never = threading.Event()

    def work(take, started):
        def parts():
            yield take()
            started()
            never.wait()

        tuple(parts())

    _in_threads(work, blobs(8))


def threads_blocked_inside_a_substitution():
    import re
    import threading

    never = threading.Event()

    def work(take, started):
        def replace(match):
            return take() if match[0] == "a" else (started(), never.wait())

        re.sub("[ab]", replace, "ab")

    _in_threads(work, texts(8))


def threads_with_trace_functions():
    import sys
    import threading

    never = threading.Event()

    def work(take, started):
        sys.setprofile(take())
        started()
        never.wait()

    _in_threads(work, callbacks(8))


def bare_threads_with_arguments():
    import _thread
    import threading

    never, running = threading.Event(), threading.Semaphore(0)

    def work(**options):
        del options
        running.release()
        never.wait()

    for blob in blobs(8):
        _thread.start_new_thread(work, (), {"payload": blob})
        running.acquire()


if __name__ == "__main__":
    serve(globals())
