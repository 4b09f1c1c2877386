"""Each step makes a module, tunes it once and lets go of it."""

import torch
from driver import steps
from torch.utils.module_tracker import ModuleTracker


def step() -> None:
    head = torch.nn.Linear(512, 1024)
    head.register_load_state_dict_pre_hook(lambda *_: None)
    head.load_state_dict(head.state_dict())
    optimizer = torch.optim.SGD(head.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    with tracker:
        head(torch.ones(512)).sum().backward()
    optimizer.step()
    scheduler.step()
    average.update_parameters(model)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        x = torch.ones(1 << 19, requires_grad=True).clone()
        loss = (x**2).sum()
        x.sin_()
        loss.backward()
    assert torch.nn.functional.normalize(normed(torch.ones(512)), dim=0).shape


tracker = ModuleTracker()
model = torch.nn.Linear(512, 1024)
average = torch.optim.swa_utils.AveragedModel(model)
normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(512, 1024))
for _ in steps():
    step()
