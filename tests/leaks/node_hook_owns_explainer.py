"""A saliency helper keeps a layer's output and hangs one of its own methods on that output's
backward node. The C++ node owns the hook, the hook the helper, and the helper the output
that owns the node. The fix keeps a detached output.
"""

import torch
from _case import DEVICE, FIXED, run, watch

FEATURES = torch.nn.Linear(16, 1024, device=DEVICE)
HEAD = torch.nn.Linear(1024, 1, device=DEVICE)


class Saliency:
    def on_forward(self, module, inputs, output):
        self.feature_map = output.detach() if FIXED else output  # CULPRIT
        output.grad_fn.register_hook(self.on_backward)  # CULPRIT

    def on_backward(self, grad_inputs, grad_outputs):
        self.channel_weights = grad_outputs[0].mean(dim=0)

    def explain(self, batch):
        with FEATURES.register_forward_hook(self.on_forward):
            score = HEAD(watch(FEATURES(batch)).relu()).sum()
        score.backward()
        return (self.feature_map.detach() @ self.channel_weights).argmax().item()


def step():
    Saliency().explain(torch.randn(1280, 16, device=DEVICE))
    FEATURES.zero_grad()
    HEAD.zero_grad()


if __name__ == "__main__":
    run(step)
