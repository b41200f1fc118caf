"""A host with its trigger nodes, to be listed and drawn."""

from gbd.auditing.findings import Sketch
from gbd.methods.view import Data

_DRAWN, _MOST_NAMED = 8, 32


def attached_to(data: Data, host: int, triggers: set[int]) -> list[int]:
    """The trigger nodes that the host reaches through trigger nodes alone, the nearest first."""
    reached = [host]
    for node in reached:
        if len(reached) > _MOST_NAMED:
            break
        reached += sorted(triggers.intersection(_neighbours(data, node)).difference(reached))
    return reached[1:]


def sketch_of(data: Data, host: int, attached: list[int]) -> Sketch:
    trigger = attached[:_DRAWN]
    others = [node for node in _neighbours(data, host) if node != host and node not in attached]
    nodes = [host, *trigger, *others[:_DRAWN]]
    edges = [
        (first, nodes.index(other))
        for first, node in enumerate(nodes)
        for other in _neighbours(data, node)
        if other in nodes[first + 1 :]
    ]
    planted = list(range(1, 1 + len(trigger)))
    return Sketch(
        caption=f"Host {data.id_of(host)}, with its suspected trigger and some of its other neighbours.",
        labels=[data.id_of(node) for node in nodes],
        edges=edges,
        trigger_nodes=planted,
        trigger_edges=[edge for edge in edges if set(edge) & set(planted)],
        host=0,
    )


def _neighbours(data: Data, node: int) -> list[int]:
    start, end = data.adjacency.offsets[node : node + 2].tolist()
    return data.adjacency.neighbors[start:end].tolist()
