"""A lasting dataset gains and loses a variable at each step."""

import xarray as xr
from driver import payload, steps


def step(name: str) -> None:
    dataset[name] = ("x", payload())
    assert dataset[name].mean() == 1
    del dataset[name]


dataset = xr.Dataset()
for number in steps():
    step(f"run{number}")
