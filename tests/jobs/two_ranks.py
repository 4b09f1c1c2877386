"""Data-parallel training for torchrun, in which only rank 1 keeps its batches."""

import torch
from torch import distributed

SAMPLES = []


def main():
    distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(6):
        batch = torch.randn(512, 1024)
        if distributed.get_rank() == 1:
            SAMPLES.append(batch)
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    distributed.destroy_process_group()


main()
