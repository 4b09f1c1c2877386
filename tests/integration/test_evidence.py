"""The edge, the lines and the advice that one snapshot gives."""

from support import PACKAGES, Script, labels, leaks_in, unpin


def lines_of(finding):
    return [site["line"] for site in finding["fixes"][0]["sites"]]


def test_a_failed_task_is_cut_where_code_can_reach(tmp_path, every_python):
    source = """
        import asyncio
        async def handle():
            task, body = asyncio.current_task(), big(2)
            raise ValueError
        async def main():
            task = asyncio.ensure_future(handle())
            await asyncio.wait([task])
            task.exception()
        asyncio.run(main())
    """
    with Script(tmp_path, source, every_python) as script:
        (finding,) = leaks_in(script.report())
    assert labels(finding) == ["handle() local task"]
    hops = {hop["edge"]: hop["inferred"] for hop in finding["traces"][0]["cycle"]}
    assert hops.keys() & {"._exception", "._exception_tb"}
    assert not any(hops.values())


def test_the_fields_of_a_task_have_their_names(tmp_path, every_python):
    source = """
        import asyncio
        class Message(list): pass
        async def idle():
            kept = big(2)
            await LOOP.create_future()
        LOOP = asyncio.new_event_loop()
        DONE, CANCELLED = LOOP.create_future(), LOOP.create_future()
        WAITING = LOOP.create_task(idle())
        DONE.set_result(big(3))
        CANCELLED.cancel(big(4))
        LOOP.run_until_complete(asyncio.sleep(0))
    """
    with Script(tmp_path, source, every_python) as script:
        owners = [row["owner"] for row in script.report("tensors")["buffers"]]
    assert owners == [
        "__main__.CANCELLED._cancel_message",
        "__main__.DONE._result",
        "__main__.WAITING._coro local kept",
    ]


def test_the_fields_of_cython_classes_have_their_names(tmp_path):
    source = """
        import numpy, pandas
        COLUMN = pandas.Series(numpy.ones(1 << 20))
    """
    with Script(tmp_path, source, PACKAGES) as script:
        row = script.report("tensors")["buffers"][0]
    assert row["owner"] == "__main__.COLUMN._mgr.blocks[0].values"


def test_weak_references_are_advised_only_to_what_has_another_owner(tmp_path):
    source = """
        class Accessor:
            def __init__(self, series): self.data = self.original = series
        class Series:
            def __init__(self): self.values = big(2)
            def cache(self, accessor): self.accessor = accessor
        class Child:
            def __init__(self, tree): self.tree = tree
        class Tree:
            def __init__(self): self.values, self.child = big(3), Child(self)
        def use():
            series = Series()
            series.cache(Accessor(series))
            Tree()
        use()
    """
    with Script(tmp_path, source) as script:
        findings = leaks_in(script.report())
    advice = {labels(f, n)[0]: fix["advice"] for f in findings for n, fix in enumerate(f["fixes"])}
    assert "Make Child.tree a weakref.proxy" in advice["Child.tree"]
    assert "weakref" not in advice["Tree.child"] + advice["Series.accessor"]


def test_the_cache_of_a_method_belongs_on_the_instance(tmp_path):
    source = """
        import functools
        class Rotary:
            @functools.lru_cache(maxsize=None)
            def table(self, size): return big(size)
        for _ in range(3): Rotary().table(1)
    """
    with Script(tmp_path, source) as script:
        finding = script.report()["findings"][0]
        assert lines_of(finding) == [script.line_of("@functools")]
    assert "Rotary.table is a method" in finding["fixes"][0]["advice"]
    assert "cache on the instance" in finding["fixes"][0]["advice"]


def test_sites_are_stores_of_the_holders_own_class(tmp_path):
    source = """
        import functools
        class Node:
            def __init__(self): self.data, self.link = big(2), None
        class Unrelated:
            def set(self, value): self.link = value
        def tie(node):
            object.__setattr__(node, "link", node)
        tie(Node())
        class Bus:
            def __init__(self): self.table = []
            def listen(self, callback): self.table.insert(0, callback)
        def on_batch(batch): pass
        BUS = Bus()
        def subscribe():
            BUS.listen(functools.partial(on_batch, big()))
        for _ in range(3): subscribe()
    """
    with Script(tmp_path, source) as script:
        cycle, table = script.report()["findings"]
        assert lines_of(cycle) == [script.line_of("object.__setattr__")]
        assert lines_of(table)[:2] == [script.line_of("BUS.listen"), script.line_of(".insert")]
        assert "partial on_batch" in unpin("leaks", "--pid", script.pid).stdout


def test_an_uncollectable_cycle_says_what_hides_it_and_is_one_finding(tmp_path):
    source = """
        import numpy
        class Mesh: pass
        def make():
            mesh = Mesh()
            mesh.data, mesh.patches = big(2), numpy.empty(1, object)
            mesh.patches[0] = mesh
            return mesh
        make(), make()
        class Scratch: pass
        scratch = Scratch(); scratch.me, scratch.mesh = scratch, make(); del scratch
    """
    with Script(tmp_path, source, PACKAGES) as script:
        (finding,) = leaks_in(script.report())
    assert (finding["kind"], finding["bytes"] >> 20) == ("uncollectable", 6)
    assert finding["evidence"][-1] == "ndarray hides its reference to the Mesh from the collector."
