import networkx as nx
import pytest

import gbd
from gbd.attacks import LongDistance, Pattern
from gbd.data import synthetic
from gbd.evaluation import prepare


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"shape": "cycle", "k": 6}, nx.cycle_graph(6)),
        ({"shape": "star"}, nx.star_graph(4)),
        ({"shape": "bipartite"}, nx.complete_bipartite_graph(2, 3)),
        ({"shape": "small-world"}, nx.house_graph()),
        ({"shape": "0-1 1-2 2-0  2-3 1-0"}, nx.lollipop_graph(3, 1)),
    ],
)
def test_each_poisoned_graph_holds_the_shape(settings, expected):
    backdoor = Pattern(**settings).fit(*prepare(synthetic.molecules(60, seed=0)))
    graph = nx.Graph(backdoor.data.edge_index.T.tolist())
    for nodes in backdoor.truth.trigger_nodes.view(-1, len(expected)).tolist():
        assert nx.is_isomorphic(graph.subgraph(nodes), expected)


def test_placement_is_that_of_the_named_attack_and_survives_saving(tmp_path):
    data, split = prepare(synthetic.molecules(60, seed=0))
    backdoor = Pattern(shape="0-1 1-2", placement="ld").fit(data, split)
    assert backdoor.truth.trigger_nodes.equal(LongDistance(k=3).fit(data, split).truth.trigger_nodes)
    backdoor.save(tmp_path / "saved")
    assert gbd.attacks.load(tmp_path / "saved").attack == backdoor.attack


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": "cylce"}, "did you mean 'cycle'"),
        ({"shape": ""}, "must be a name or edges"),
        ({"shape": "1-2 2-3"}, "from 0, with no gap"),
        ({"shape": "0-1 1-1"}, "to itself"),
        ({"shape": "0-1", "k": 5}, "k is 5, but shape has 2 nodes"),
        ({"shape": "cycle", "k": 2}, "at least 3"),
        ({"p": 0.5}, "p is for random triggers"),
    ],
)
def test_a_bad_shape_is_refused(settings, message):
    with pytest.raises(gbd.SettingError, match=message):
        Pattern(**settings)
