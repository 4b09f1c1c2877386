"""Metrics that keep their inputs are updated, computed and reset at each step."""

import torch
from driver import steps
from torchmetrics import CatMetric, MeanSquaredError, MetricCollection


def step() -> None:
    predictions = model(torch.ones(8192, 64))
    collection.update(predictions, torch.zeros_like(predictions))
    assert collection.compute()
    collection.reset()
    values.update(torch.ones(1 << 19))
    assert len(values.compute())
    values.reset()


model = torch.nn.Linear(64, 1)
collection, values = MetricCollection([MeanSquaredError()]), CatMetric()
for _ in steps():
    step()
