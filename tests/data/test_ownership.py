"""A container shares no memory with its caller, and notices a change to its own."""

import numpy as np
import pytest
import torch

import gbd
from gbd import DataError, GraphSet, NodeGraph, Split
from gbd.data import synthetic
from gbd.methods.tuning import benchmark

EDGES = [[0, 1], [1, 2]]
BUILDERS = {
    "from_edges": lambda rows: NodeGraph.from_edges(EDGES, x=rows, node_attrs={"a": torch.as_tensor(rows)}),
    "of a set": lambda rows: GraphSet.from_edges(EDGES, [0, 3], x=rows, edge_attr=rows[:2]),
    "from_scipy": lambda rows: NodeGraph.from_scipy(np.eye(3), rows),
    "replace": lambda rows: NodeGraph.from_edges(EDGES).replace(
        x=rows, node_attrs={"a": torch.as_tensor(rows)}
    ),
    "replace edges": lambda rows: NodeGraph.from_edges([[0, 1], [0, 2]]).replace(edge_attr=rows),
}


@pytest.mark.parametrize("builder", BUILDERS)
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_changing_the_callers_array_changes_nothing(builder, kind):
    data = BUILDERS[builder](rows := kind(np.ones((3, 2), np.float32)))
    before = gbd.archive.digest(data.content())
    rows[:] = 7
    assert gbd.archive.digest(data.content()) == before


@pytest.mark.parametrize("exported", [lambda data: data.to_pyg()[0], GraphSet.to_pyg_batch])
def test_changing_what_pyg_was_given_changes_nothing(exported):
    data = synthetic.molecules(3)
    exported(data).x.fill_(7)
    assert data.x.max() == 1


def test_a_sweep_sees_a_change_in_place(tmp_path):
    data = synthetic.molecules(40)
    study = {"dataset": data, "attack": "random", "epochs": 1, "workers": 1}
    assert [gbd.experiments.sweep(study, tmp_path).reused for _ in range(2)] == [0, 1]
    before = data.fingerprint
    data.x.mul_(2)
    assert data.fingerprint != before
    data.x.numpy()[:] = 3
    assert gbd.experiments.sweep(study, tmp_path).reused == 0


def test_a_tensor_spoilt_in_place_is_refused():
    data, split = synthetic.citations(40, 8, 2), Split(range(20))
    fit, guard = gbd.train("gcn", data, split, epochs=1), gbd.audit(data).guard
    data.x[3, 2] = torch.nan
    with pytest.raises(DataError, match="NaN in row 3, column 2"):
        gbd.audit(data)
    data.x.t_()
    for use in (fit.predict, guard.filter, lambda data: gbd.train("gcn", data, split)):
        with pytest.raises(DataError, match="x must be contiguous"):
            use(data)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_no_edit_lets_in_what_is_not_finite(value):
    data = NodeGraph.from_edges(EDGES, x=torch.ones(3, 1))
    wider = gbd.data.Adjacency.from_edges(EDGES, 4)
    for edit in (
        lambda: data.replace(x=data.x * value),
        lambda: data.replace(edge_attr=torch.full((4, 1), value)),
        lambda: data.with_nodes(torch.full((1, 1), value), wider),
    ):
        with pytest.raises(DataError, match="in row 0, column 0"):
            edit()


def test_a_state_gives_the_class_that_was_asked_for():
    class Mine(NodeGraph):
        pass

    state = NodeGraph.from_edges(EDGES).to_state()
    kinds = [type(kind.from_state(state)) for kind in (gbd.data.Graphs, NodeGraph, Mine)]
    assert kinds == [NodeGraph, NodeGraph, Mine]


@pytest.mark.parametrize("name", ["flickr", "Cora", "synthetic-flickr", "synthetic-citations"])
def test_a_name_alone_brings_no_benchmarks_settings(tmp_path, name):
    def results(folder):
        gbd.save(synthetic.citations(100, 8, 2), tmp_path / folder)
        backdoor = gbd.attacks.GTA(epochs=2).fit(*gbd.evaluation.prepare(gbd.load(tmp_path / folder)))
        return gbd.evaluate(backdoor, defense="prune", epochs=2)

    assert results(name) == results("mine")


def test_the_real_sets_are_known_from_any_source(real_data):
    cora = gbd.load(real_data / "Cora")
    assert benchmark(cora) == benchmark(cora.select(range(50))) == "cora"
    assert benchmark(NodeGraph.from_pyg(cora.to_pyg()).replace(name="Cora")) == "cora"
    assert benchmark(gbd.load(real_data / "PubMed")) == "pubmed"
