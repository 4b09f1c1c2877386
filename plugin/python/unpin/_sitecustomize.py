"""`unpin run` puts this first on PYTHONPATH as sitecustomize.py, so Python runs it at start."""

import os
import sys


def _stop_preloading() -> None:
    """Takes out only the sampler, as a script on the way here may have added other libraries."""
    added = os.environ.pop("UNPIN_PRELOAD", None)
    preload = os.environ.get("LD_PRELOAD")
    if not added or preload is None:
        return
    if preload == added:
        del os.environ["LD_PRELOAD"]
        return
    for entry in (added + ":", ":" + added, added + " ", " " + added):
        if entry in preload:
            os.environ["LD_PRELOAD"] = preload.replace(entry, "", 1)
            return


def _restore_environment() -> None:
    """The program and its children get the environment that they would have had."""
    own_path = os.environ.pop("UNPIN_PYTHONPATH", None)
    if own_path is None:
        os.environ.pop("PYTHONPATH", None)
    else:
        os.environ["PYTHONPATH"] = own_path
    os.environ.pop("UNPIN_TIMELINE", None)
    _stop_preloading()


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    packages = os.path.join(folder, "site-packages")
    sys.path.insert(0, packages)
    try:
        from unpin import _agent, _overlay
    finally:
        sys.path.remove(packages)
    if os.path.isdir(os.path.join(folder, "overlay")):
        _overlay.install(os.path.join(folder, "overlay"))
    # Every Python under a test command is to run the edits, and none is to be followed.
    if not os.path.exists(os.path.join(folder, "testing")):
        sampler = os.environ.get("UNPIN_PRELOAD", "")
        started_as = os.environ.pop("UNPIN_STARTED_AS", "first")
        _restore_environment()
        _agent.start(folder, packages, sampler, started_as)


def _run_the_hidden_one() -> None:
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


try:
    _start()
finally:
    _run_the_hidden_one()
