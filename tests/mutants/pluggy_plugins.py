"""Each step registers a plugin that holds data, calls it and unregisters it."""

import pluggy
from driver import payload, steps

implements = pluggy.HookimplMarker("pipeline")


class Exporter:
    def __init__(self) -> None:
        self.buffer = payload()

    @implements
    def export(self) -> int:
        return self.buffer.size


def step(number: int) -> None:
    plugin = Exporter()
    manager.register(plugin, f"exporter{number}")
    assert manager.hook.export()
    manager.unregister(plugin)


manager = pluggy.PluginManager("pipeline")
for number in steps():
    step(number)
