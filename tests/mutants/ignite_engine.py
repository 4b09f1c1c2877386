"""An engine with metrics and temporary handlers takes one batch at each step."""

import torch
from driver import payload, steps
from ignite.engine import Engine, Events
from ignite.metrics import Average, Loss, MeanSquaredError, RunningAverage


def predict(_: Engine, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return model(batch), torch.zeros(len(batch), 1)


def step() -> None:
    batch = torch.from_numpy(payload()).reshape(-1, 64)
    seen = []
    with engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.append(batch * 2)):
        engine.run([batch], max_epochs=1)
    assert len(seen) == 1
    for metric in (error, loss):
        metric.update(predict(engine, batch + 1))
    average.update(model(batch + 2).mean())
    evaluator = Engine(lambda _, data: data.sum())
    evaluator.add_event_handler(Events.COMPLETED, lambda done: None)
    assert evaluator.run([batch + 3]).output > 0


model = torch.nn.Linear(64, 1)
engine = Engine(predict)
smooth = RunningAverage(output_transform=lambda output: output[0].mean())
smooth.attach(engine, "smooth", usage="running_batch_wise")
error, loss, average = MeanSquaredError(), Loss(torch.nn.functional.mse_loss), Average()
for _ in steps():
    step()
