import os

import pytest
from support import EACH_TORCH, MATRIX, PYTHONS, TORCHES, TWO_LEAKS, Script


def is_left_out(item):
    is_slow = item.get_closest_marker("slow") and not os.environ.get("UNPIN_SLOW_TESTS")
    return is_slow or item.get_closest_marker("left_out")


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(params=PYTHONS)
def python(request):
    """Each CPython 3.11 and 3.12 on this machine."""
    return request.param


@pytest.fixture(params=MATRIX.values())
def every_python(request):
    """One interpreter of each supported version."""
    return request.param


@pytest.fixture(params=EACH_TORCH)
def torch_python(request):
    return TORCHES[request.param]


@pytest.fixture
def leaking(tmp_path):
    with Script(tmp_path, TWO_LEAKS) as script:
        yield script
