"""A leak check repeats a test, which must not break one that passes, whatever runs it."""

import sys
from xml.etree import ElementTree

import pytest
from support import PACKAGES, ROOT, UNPIN, run, write_repro

EVERY_PYTEST = """
    import logging, os, sys, unittest
    import pytest, unpin

    KEPT, SETTINGS = [], {"mode": "fast"}
    twice = pytest.mark.no_new_tensors(repeats=1)

    class Layer:  # keeps attributes out of __dict__, as torch.nn.Module does
        def __init__(self): self.__dict__["p"] = {"weight": 0}
        def __getattr__(self, k):
            if k in self.p: return self.p[k]
            raise AttributeError(k)
        def __setattr__(self, k, v): self.p[k] = v
        def __delattr__(self, k):
            if self.p.pop(k, None) is None: raise AttributeError(k)

    @pytest.fixture
    def layer(monkeypatch, tmp_path):
        monkeypatch.setenv("FROM_FIXTURE", "yes")
        monkeypatch.chdir(tmp_path)
        (tmp_path / "inner").mkdir()
        yield Layer()
        assert "mode" not in SETTINGS, "the last run's patches last until their own teardown"

    @twice
    def test_patches(layer, monkeypatch, capsys, caplog):
        assert (os.environ["FROM_FIXTURE"], layer.weight) == ("yes", 0)
        assert (capsys.readouterr().out, caplog.text) == ("", "")
        assert "added" not in sys.path
        monkeypatch.setattr(layer, "weight", bytearray(1 << 20))
        monkeypatch.delitem(SETTINGS, "mode")
        monkeypatch.delenv("FROM_FIXTURE")
        monkeypatch.chdir("inner")
        if not pytest.__version__.startswith("6."):  # which needs setuptools for it
            monkeypatch.syspath_prepend("added")
        print("unread")
        logging.warning("unread")

    def test_patches_are_undone():
        assert SETTINGS == {"mode": "fast"} and "FROM_FIXTURE" not in os.environ

    @twice
    def test_not_repeatable(tmp_path):
        (tmp_path / "once").mkdir()

    @twice
    def test_fails_at_once():
        assert KEPT is None

    @pytest.fixture
    def calls():
        yield (calls := [])
        assert len(calls) == 1

    @twice
    def test_teardown_counts(calls):
        calls.append(1)

    class TestIsolated(unittest.IsolatedAsyncioTestCase):
        @twice
        async def test_unittest_leaking(self):
            KEPT.append(bytearray(1 << 20))
"""

ASYNC = """
    import asyncio
    import pytest, unpin

    KEPT = []

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    async def serve(twin):
        reply = await asyncio.wait_for(asyncio.sleep(0, bytearray(1 << 20)), 60)
        if twin == "leaking":
            KEPT.append(reply)

    @pytest.mark.parametrize("twin", ["leaking", "fixed"])
    class TestTwins:
        @pytest.mark.asyncio
        @pytest.mark.no_new_objects
        async def test_asyncio(self, twin):
            await serve(twin)

        @pytest.mark.anyio
        @pytest.mark.no_new_tensors(repeats=2)
        async def test_anyio(self, twin):
            await serve(twin)

    @pytest.mark.asyncio
    @unpin.no_new_tensors(repeats=1)
    async def test_decorated_leaking(monkeypatch):
        monkeypatch.delattr(asyncio, "gather")
        await serve("leaking")
"""


def failures_of(folder, source, python):
    """How many tests ran, and all that pytest says of each that did not pass."""
    suite = write_repro(folder, source, "test_suite.py")
    env = {"PYTHONPATH": str(ROOT / "plugin/python"), "UNPIN_PROGRAM": str(UNPIN)}
    options = ["-p", "unpin.pytest_plugin", "--junitxml", "out.xml", "--assert", "plain"]
    run(python, "-m", "pytest", *options, suite, cwd=folder, env=env)
    cases = ElementTree.parse(folder / "out.xml").findall(".//testcase")
    return len(cases), {case.get("name"): case[0].text for case in cases if len(case)}


@pytest.mark.parametrize("python", [sys.executable, PACKAGES], ids=["pytest-9", "pytest-6"])
def test_patches_are_undone_between_runs_and_a_failure_says_it_was_repeated(tmp_path, python):
    count, failures = failures_of(tmp_path, EVERY_PYTEST, python)
    expected = {
        "test_not_repeatable": ["FileExistsError", "repeats this test", "failed on run 2"],
        "test_fails_at_once": ["AssertionError"],
        "test_teardown_counts": ["repeated this test: it ran 2 times"],
        "test_unittest_leaking": ["LeakError", "test_suite.KEPT"],
    }
    assert (count, sorted(failures)) == (6, sorted(expected)), failures
    for name, words in expected.items():
        assert [each for each in words if each not in failures[name]] == [], failures[name]
    assert "repeats this test" not in failures["test_fails_at_once"]


def test_async_tests_under_pytest_asyncio_and_anyio(tmp_path):
    count, failures = failures_of(tmp_path, ASYNC, sys.executable)
    expected = ["test_anyio[leaking]", "test_asyncio[leaking]", "test_decorated_leaking"]
    assert (count, sorted(failures)) == (5, expected), failures
    for text in failures.values():
        assert "LeakError" in text and "test_suite.KEPT" in text
