"""What `gbd info` shows."""

from typing import Any

from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.node_features import feature_choices


def describe(data: Graphs) -> dict[str, Any]:
    """Sizes, classes, the source of the features, each column's role and the notes, as JSON values."""
    unlabelled, *counts = (data.y + 1).bincount(minlength=data.num_classes + 1).tolist()
    facts = {
        "name": data.name,
        "task": data.task,
        "graphs": data.num_graphs,
        "nodes": data.num_nodes,
        "edges": data.num_edges,
        "features": data.num_features,
        "classes": data.num_classes,
        "class_counts": dict(zip(data.class_names, counts, strict=True)),
        "unlabelled": unlabelled,
        "feature_source": data.feature_source,
        "feature_choices": feature_choices(data),
        "edge_features": 0 if data.edge_attr is None else data.edge_attr.shape[1],
        "isolated_nodes": int((data.adjacency.offsets.diff() == 0).sum()),
        "self_loops": len(data.adjacency.self_loops),
    }
    if isinstance(data, GraphSet) and len(data):
        sizes = data.node_offsets.diff()
        facts["nodes_per_graph"] = {
            "min": int(sizes.min()),
            "mean": round(data.num_nodes / len(data), 2),
            "max": int(sizes.max()),
        }
    if data.split is not None:
        facts["split"] = {part: len(ids) for part, ids in data.split.to_state().items()}
    return {**facts, "columns": [column._asdict() for column in data.columns], "notes": list(data.notes)}
