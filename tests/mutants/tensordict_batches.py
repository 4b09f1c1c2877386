"""With the collector off, each step nests, locks and edits a batch."""

import torch
from driver import steps
from tensordict import TensorDict, lazy_stack


def step(key: str) -> None:
    batch = TensorDict({"next": {"pixels": torch.ones(2, 1 << 18)}}, [2]).lock_()
    assert batch["next", "pixels"].sum() > 0
    with batch.unlock_():
        batch["reward"] = torch.ones(2)
    stack = lazy_stack([TensorDict(pixels=torch.ones(1 << 18)) for _ in range(2)]).lock_()
    assert len(stack) == 2
    with TensorDict(weight=torch.ones(512, 1024), bias=torch.ones(512)).to_module(model):
        assert model(torch.ones(1024))[0] == 1025
    memory[key] = torch.ones(1 << 19)
    del memory[key]


model, memory = torch.nn.Linear(1024, 512), TensorDict()
for number in steps():
    step(f"frame{number}")
