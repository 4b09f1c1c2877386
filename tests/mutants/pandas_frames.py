"""With the collector off, each step makes a frame and summarises it."""

import pandas as pd
from driver import payload, steps


def step() -> None:
    frame = pd.DataFrame({"value": payload(), "group": payload().astype("int8")})
    assert frame.loc[3, "value"] == 1
    assert frame["value"].iloc[:10].rolling(2).sum().iloc[-1] == 2
    assert len(frame.iloc[:100].groupby("group").sum()) == 1


for _ in steps():
    step()
