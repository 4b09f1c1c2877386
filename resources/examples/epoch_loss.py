"""Trains until memory runs out. docs/walkthrough.md finds out why."""

from __future__ import annotations

from typing import Any

import torch


class Metrics:
    def __init__(self) -> None:
        self.penalties: list[Any] = []

    def log(self, penalty: Any) -> None:
        self.penalties.append(penalty)


def train_step(model: Any, optimizer: Any, metrics: Metrics) -> None:
    batch = torch.randn(1024, 512)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
    metrics.log(model(batch).abs().mean())


def main() -> None:
    layers = torch.nn.Linear(512, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 512)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    metrics = Metrics()
    for _ in range(100_000):
        train_step(model, optimizer, metrics)


if __name__ == "__main__":
    main()
