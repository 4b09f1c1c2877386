"""Fix: use a static hook."""

from _case import FIXED, run, watch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(1024, 1024, bias=False)
        self.register_forward_pre_hook(print if FIXED else self.check)  # CULPRIT

    def check(self, module, args):
        pass


def step():
    watch(Block().proj.weight)


if __name__ == "__main__":
    run(step)
