import networkx as nx
import torch

import gbd
from gbd import GraphSet
from gbd.attacks import RandomNodes
from gbd.defenses import XGBD
from gbd.defenses.graph.xgbd import explanations
from gbd.evaluation import prepare
from gbd.evaluation.metrics import detector_metrics


def test_an_explanation_is_the_edges_at_the_top_nodes_with_degrees_counted_anew():
    data = GraphSet.from_networkx([nx.path_graph(6)], y=[0])
    kept = explanations(data, torch.tensor([0, 0, 0.9, 0.8, 0, 0.1]), 2)
    assert kept.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1], [2, 3], [3, 2]]
    assert kept.x.argmax(1).tolist() == [1, 2, 2, 1]


def test_it_ranks_relabelled_graphs_first_and_drops_what_it_flags(real_data):
    backdoor = RandomNodes(labels="dirty", k=4).fit(
        *prepare(gbd.load("NCI1").select(torch.arange(0, 4110, 10)), 30)
    )
    guard = XGBD().fit(backdoor.data, backdoor.split)
    ids = backdoor.split.train
    found = detector_metrics(guard.scores[ids], guard.flags[ids], torch.isin(ids, backdoor.truth.poisoned))
    assert found["auroc"] > 0.8
    assert guard.flags.any()
    assert guard.sanitize(backdoor.data, backdoor.split)[1].train.equal(ids[~guard.flags[ids]])
    assert not guard.filters
