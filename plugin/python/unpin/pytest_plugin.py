"""The checks as pytest markers: `@pytest.mark.no_new_tensors`."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from . import _checks

_MARKERS = {
    "no_new_objects": "fail if every repeat of the test leaves objects or references behind",
    "no_new_tensors": "fail if every repeat of the test leaves tensors behind",
    "no_garbage_cycles": "fail if the test leaves a dead cycle",
}


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}(warmup, repeats): {meaning}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, None]:
    markers = [marker for name in _MARKERS if (marker := item.get_closest_marker(name))]
    if not markers or not isinstance(item, pytest.Function):
        yield
        return
    test = item.obj
    for marker in markers:
        item.obj = getattr(_checks, marker.name)(*marker.args, **marker.kwargs)(item.obj)
    yield
    item.obj = test
