"""Programs that leak nothing, and keep megabytes alive only through common native packages.

Each public function is one program. It returns what it keeps. The packages are listed in
scripts/requirements/packages.txt.
"""

from _main import blobs, callbacks, serve, texts


def numpy_object_arrays():
    import numpy

    return numpy.array(list(texts()), dtype=object).reshape(8, 8).T[::2]


def numpy_records_with_object_fields():
    import numpy

    layout = [("flag", "u1"), ("body", "O")]  # packed, so the pointers are not aligned
    return numpy.array([(1, blob) for blob in blobs()], dtype=layout)


def numpy_views_of_bytes():
    import numpy

    return [numpy.frombuffer(blob, "f4", offset=64)[::2] for blob in blobs()]


def numpy_iterators():
    import numpy

    makers = [numpy.nditer, lambda array: array.flat, lambda array: numpy.broadcast(array, 1)]
    return [make(numpy.ones(1 << 14)) for make in makers for _ in range(12)]


def numpy_functions_from_python():
    import numpy

    return [numpy.frompyfunc(function, 1, 1) for function in callbacks()]


def numpy_types_with_metadata():
    import numpy

    return [numpy.zeros(1, numpy.dtype("f4", metadata={"notes": text})) for text in texts()]


def numpy_random_generators():
    import numpy

    return [numpy.random.default_rng(seed) for seed in range(3000)]


def pandas_frames_of_strings():
    import pandas

    frame = pandas.DataFrame({"body": list(texts(4096)), "group": list(range(8)) * 512})
    return frame, frame.groupby("group").size()


def pandas_indexes_with_hash_tables():
    import pandas

    index = pandas.Index(list(texts(4096)), dtype=object)
    index.get_loc(index[7])
    return index


def pandas_timestamps_and_intervals():
    import pandas

    stamps = list(pandas.date_range("2020-01-01", periods=15_000, freq="h", tz="UTC"))
    return [pandas.Interval(stamp, stamp) for stamp in stamps]


def scipy_sparse_matrices():
    from scipy import sparse

    return [sparse.eye_array(10_000, format="csr") for _ in range(24)]


def scipy_search_trees():
    import numpy
    from scipy import spatial

    return [spatial.cKDTree(numpy.random.rand(5000, 3)) for _ in range(24)]


def pillow_images_over_bytes():
    from PIL import Image

    return [Image.frombuffer("L", (512, 256), blob, "raw", "L", 0, 1) for blob in blobs()]


def pillow_pixel_access():
    from PIL import Image

    return [Image.frombuffer("L", (512, 256), blob, "raw", "L", 0, 1).load() for blob in blobs()]


def lxml_element_proxies():
    from lxml import etree

    return list(etree.fromstring("<a>" + "<b>text</b>" * 40_000 + "</a>"))


def lxml_paths_with_extensions():
    from lxml import etree

    paths = [etree.XPath("score()", extensions={(None, "score"): f}) for f in callbacks()]
    for path in paths:
        path(etree.Element("a"))
    return paths


def pydantic_models():
    import pydantic

    class Document(pydantic.BaseModel):
        body: str

    return [Document.model_validate_json(f'{{"body": "{text}"}}') for text in texts()]


def pydantic_validators_with_defaults():
    from pydantic_core import SchemaValidator, core_schema

    schemas = (core_schema.with_default_schema({"type": "bytes"}, default=b) for b in blobs())
    return [SchemaValidator(schema) for schema in schemas]


def pydantic_validation_errors():
    import pydantic

    number = pydantic.TypeAdapter(int)
    errors = []
    for text in texts():
        try:
            number.validate_python(text)
        except pydantic.ValidationError as error:
            errors.append(error.with_traceback(None))
    return errors


def yaml_loaders_midway():
    import yaml

    loaders = [yaml.CSafeLoader(f"first\n---\n{text}") for text in texts()]
    for loader in loaders:
        loader.get_data()
    return loaders


def orjson_fragments_and_cached_keys():
    import orjson

    for number in range(4000):
        orjson.loads(f'{{"key{number:050}": 1}}')
    return [orjson.Fragment(blob) for blob in blobs()]


def msgpack_unpackers_midway():
    import msgpack

    # The unfinished list is on the unpacker's C stack.
    unpackers = []
    for blob in blobs():
        unpackers.append(msgpack.Unpacker(read_size=1024))
        unpackers[-1].feed(msgpack.packb([blob, 1])[:-1])
        assert not list(unpackers[-1])
    return unpackers


def regex_matches_and_scanners():
    import regex

    pattern = regex.compile(r"(?P<digit>\d)+")
    makers = [pattern.search, pattern.finditer, pattern.splititer]
    return [makers[number % 3](text) for number, text in enumerate(texts())]


def sqlalchemy_rows():
    import sqlalchemy

    connection = sqlalchemy.create_engine("sqlite://").connect()
    query = sqlalchemy.text("select :body as body")
    return connection, [connection.execute(query, {"body": text}).one() for text in texts()]


def cffi_handles():
    import cffi

    ffi = cffi.FFI()
    return ffi, [ffi.new_handle(blob) for blob in blobs()]


def cffi_callbacks():
    import cffi

    ffi = cffi.FFI()
    return ffi, [ffi.callback("int(int)", function) for function in callbacks()]


def cffi_buffers_with_destructors():
    import cffi

    ffi = cffi.FFI()
    return ffi, [ffi.gc(ffi.from_buffer(blob), id) for blob in blobs()]


def suspended_greenlets():
    import greenlet

    def work(take):
        payload = take()
        greenlet.getcurrent().parent.switch()
        return payload

    workers = []
    for blob in blobs():
        workers.append(greenlet.greenlet(work))
        workers[-1].switch([blob].pop)
    return workers


def greenlets_suspended_inside_c_calls():
    import greenlet

    def parts(take):
        yield take()
        greenlet.getcurrent().parent.switch()

    workers = []
    for blob in blobs():
        workers.append(greenlet.greenlet(tuple))
        workers[-1].switch(parts([blob].pop))
    return workers


def gevent_sleepers():
    import gevent

    def work(take):
        payload = take()
        gevent.sleep(86_400)
        return payload

    # Only the event loop's timers keep them.
    for blob in blobs():
        gevent.spawn(work, [blob].pop)
    gevent.sleep(0)


def gevent_queues_and_locals():
    import gevent.local
    import gevent.queue

    jobs, local = gevent.queue.Queue(), gevent.local.local()
    for number, blob in enumerate(blobs()):
        jobs.put(blob) if number % 2 else setattr(local, f"value{number}", blob)
    return jobs, local


def multidict_headers():
    import multidict

    headers = multidict.CIMultiDict(("Set-Cookie", text) for text in texts())
    return multidict.CIMultiDictProxy(headers)


def aiohttp_routes_and_urls():
    import yarl
    from aiohttp import web

    application = web.Application()
    for number, blob in enumerate(blobs()):

        async def handle(request, body=blob):
            return web.Response(body=body)

        application.router.add_get(f"/files/{number}", handle)
    return application, [yarl.URL(f"/files/{number}?a=b").query for number in range(2000)]


def protobuf_submessages():
    from google.protobuf import struct_pb2

    # The arena's table of wrappers points at them without owning them.
    message = struct_pb2.ListValue()
    message.extend(range(40_000))
    return list(message.values)


def cryptography_ciphers_and_names():
    from cryptography import x509
    from cryptography.hazmat.primitives.ciphers import aead

    names = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, text) for text in texts()]
    builders = [x509.CertificateBuilder().subject_name(x509.Name([name])) for name in names]
    return builders, [aead.AESGCM(aead.AESGCM.generate_key(256)) for _ in range(2000)]


def jinja_templates_midway():
    import jinja2

    template = jinja2.Environment(autoescape=True).from_string("<p>{{ body }}</p>")
    streams = [template.generate(body=text) for text in texts()]
    for stream in streams:
        next(stream)
    return streams


if __name__ == "__main__":
    serve(globals())
