"""Times the checks of a training step, with torch and Transformers loaded.

    python checked.py RUNS

It prints JSON: for each check, the seconds of each run.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable

import torch
import transformers
import unpin
from unpin._checks import Check

CONFIG = transformers.LlamaConfig(
    vocab_size=256,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
)
MODEL = transformers.LlamaForCausalLM(CONFIG)
OPTIMIZER = torch.optim.AdamW(MODEL.parameters())
KEPT: list[torch.Tensor] = []


def step() -> None:
    tokens = torch.randint(256, (2, 16))
    MODEL(tokens, labels=tokens).loss.backward()
    OPTIMIZER.step()
    OPTIMIZER.zero_grad()


def leaking_step() -> None:
    step()
    KEPT.append(torch.ones(1000))


def cost_of(check: Check, test: Callable[[], None]) -> float:
    start = time.perf_counter()
    try:
        check(test)()
        has_failed = False
    except unpin.LeakError:
        has_failed = True
    if has_failed != (test is leaking_step):
        sys.exit(f"the check of {check.only} was wrong about {test.__name__}")
    return time.perf_counter() - start


if __name__ == "__main__":
    step()
    CASES = {
        "no_new_tensors": (unpin.no_new_tensors, step),
        "no_new_objects": (unpin.no_new_objects, step),
        "no_garbage_cycles": (unpin.no_garbage_cycles, step),
        "no_new_tensors, failing": (unpin.no_new_tensors, leaking_step),
    }
    RUNS = range(int(sys.argv[1]))
    print(json.dumps({name: [cost_of(*case) for _ in RUNS] for name, case in CASES.items()}))
