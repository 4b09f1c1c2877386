"""Fix: keep only the score."""

import dataclasses

import torch
from _case import FIXED, run, watch


@dataclasses.dataclass(frozen=True)
class Result:
    score: float
    logits: object


def evaluate():
    logits = watch(torch.ones(1024, 1024))
    return Result(0.5, None if FIXED else logits)  # CULPRIT


def step(history):
    history.append(evaluate())  # CULPRIT


def main():
    history = []
    run(lambda: step(history))


if __name__ == "__main__":
    main()
