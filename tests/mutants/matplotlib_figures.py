"""Each step draws new data on a lasting figure, and on one that it closes."""

import gc

import matplotlib.pyplot as plt
from driver import payload, steps


class Inspector:
    def __init__(self) -> None:
        self.data = payload()

    def on_draw(self, event: object) -> None:
        assert self.data.size


def draw() -> None:
    inspector = Inspector()
    figure.canvas.mpl_connect("draw_event", inspector.on_draw)
    image = axes.imshow(payload().reshape(512, 1024), norm=norm)
    figure.canvas.draw()
    image.remove()
    other = plt.figure(figsize=(1, 1))
    other.add_subplot(sharex=axes).imshow(payload().reshape(512, 1024))
    plt.close(other)


def step() -> None:
    draw()
    gc.collect()


figure, axes = plt.subplots(figsize=(1, 1))
axes.set_axis_off()
norm = plt.Normalize(0, 1)
for _ in steps(collector=True):
    step()
