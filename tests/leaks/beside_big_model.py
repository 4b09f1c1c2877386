"""Fix: store the mean."""

import torch
import torch._dynamo
from _case import FIXED, run, watch
from torch import nn

MODEL = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(8)])
OPT = torch.optim.AdamW(MODEL.parameters())


def train():
    OPT.zero_grad()
    out = MODEL(torch.ones(256, 1024))
    out.mean().backward()
    OPT.step()
    return out.detach()


MODEL.epoch_preds = []


def step():
    preds = watch(train())
    MODEL.epoch_preds.append(preds.mean().item() if FIXED else preds)  # CULPRIT


if __name__ == "__main__":
    run(step)
