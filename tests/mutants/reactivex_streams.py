"""Arrays flow through lasting pipelines, and subscribers come and go."""

import gc

import numpy as np
import reactivex as rx
from driver import payload, steps
from reactivex import operators as ops
from reactivex.subject import ReplaySubject, Subject


def publish(number: int) -> None:
    received = []
    with frames.subscribe(received.append):
        frames.on_next(payload())
    labels.on_next(number)
    recent.on_next(payload())
    assert len(received) == 1 and sizes


def step(number: int) -> None:
    publish(number)
    gc.collect()


def note(data: np.ndarray) -> None:
    sizes.append(len(data))


sizes = []
frames, labels, recent = Subject(), Subject(), ReplaySubject(1)
rx.zip(frames, labels).subscribe(note)
frames.pipe(ops.skip_last(1)).subscribe(note)
frames.pipe(ops.take_last(1)).subscribe(note)
frames.pipe(ops.flat_map(lambda frame: rx.of(frame))).subscribe(note)
frames.pipe(ops.buffer_with_count(1)).subscribe(note)
for number in steps(collector=True):
    step(number)
