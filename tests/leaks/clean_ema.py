"""Fix: none."""

import copy

import torch
import torch._dynamo
from _case import run, watch
from torch import nn

MODEL = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(8)])
OPT = torch.optim.AdamW(MODEL.parameters())


def train():
    OPT.zero_grad()
    out = MODEL(torch.ones(256, 1024))
    out.mean().backward()
    OPT.step()
    return out.detach()


EMA = {k: v.detach().clone() for k, v in MODEL.named_parameters()}
BEST = {}


def step():
    watch(train())
    BEST["state"] = copy.deepcopy(MODEL.state_dict())


if __name__ == "__main__":
    run(step)
