"""A mesh keeps its patches in a NumPy array of objects, and each patch points back at the
mesh. The collector does not look into arrays, so the cycle and the mesh's field survive
gc.collect(). The fix makes the back pointer a weak proxy.
"""

import weakref

import numpy as np
from _case import FIXED, run, watch


class Patch:
    def __init__(self, mesh, row):
        self.parent_mesh = weakref.proxy(mesh) if FIXED else mesh  # CULPRIT
        self.row = row

    def total(self):
        return self.parent_mesh.field[self.row].sum()


class Mesh:
    def __init__(self):
        self.field = watch(np.ones((640, 1024)))
        self.patches = np.empty((2, 3), dtype=object)  # CULPRIT
        for row, place in enumerate(np.ndindex(self.patches.shape)):
            self.patches[place] = Patch(self, row)  # CULPRIT


def step():
    mesh = Mesh()
    assert sum(patch.total() for patch in mesh.patches.flat) == 6 * 1024


if __name__ == "__main__":
    run(step)
