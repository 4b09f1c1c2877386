"""A small training job."""

import statistics
import threading
import time

import torch

LAYERS = [layer for _ in range(8) for layer in (torch.nn.Linear(1024, 1024), torch.nn.ReLU())]
MODEL = torch.nn.Sequential(*LAYERS).cuda()
BATCH = torch.randn(2048, 1024, device="cuda")
STEPS = [0]


def step() -> None:
    MODEL.zero_grad()
    MODEL(BATCH).square().mean().backward()
    with torch.no_grad():
        for weight in MODEL.parameters():
            weight.add_(weight.grad, alpha=-1e-4)
    STEPS[0] += 1


def train_for_ever() -> None:
    def loop() -> None:
        while True:
            step()

    step()
    threading.Thread(target=loop, daemon=True).start()


def seconds_per_step(steps: int = 50, rounds: int = 5) -> float:
    times = []
    for _ in range(rounds):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / steps)
    return statistics.median(times)
