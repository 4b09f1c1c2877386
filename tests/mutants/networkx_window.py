"""A sliding window over a stream, with arrays on its nodes and edges."""

import networkx as nx
from driver import payload, steps


def step(frame: int) -> None:
    tracks.add_node(frame, features=payload())
    tracks.add_edge(frame - 1, frame)
    tracks.remove_node(frame - 1)
    routes.add_edge("depot", frame, costs=payload())
    assert routes["depot"][frame]["costs"].size
    routes.remove_edge("depot", frame)
    calls.add_edge("client", "server", key=frame, trace=payload())
    calls.remove_edge("client", "server", key=frame)


tracks, routes, calls = nx.Graph(), nx.DiGraph(), nx.MultiGraph()
calls.add_edge("client", "server", key="first")
for frame in steps():
    step(frame)
