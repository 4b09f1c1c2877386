"""The text of `python -c`. The other modules come with the request, so no file is needed."""

import importlib
import json
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "unpin_rewriter"
REQUEST = json.load(sys.stdin.buffer)


class Loader:
    def find_spec(self, name: str, *_: Any) -> Any:
        own: Any = self
        is_ours = name.partition(".")[0] == PACKAGE
        return ModuleSpec(name, own, is_package=name == PACKAGE) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = (module.__name__.partition(".")[2] or "__init__") + ".py"
        exec(compile(REQUEST["modules"][file], file, "exec"), vars(module))


sys.meta_path.insert(0, Loader())
json.dump(importlib.import_module(f"{PACKAGE}.request").answer(REQUEST), sys.stdout)
