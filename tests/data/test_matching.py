"""New data is matched to the training data by the names of its features."""

import pytest
import torch
from torch_geometric.nn import GINEConv, global_add_pool
from torch_geometric.transforms import Constant

import gbd
from gbd import DataError, GraphSet, Split
from gbd.data.alignment import aligned

TRAINING = ["C Br", "C O", "N O", "Br N"]


def as_csv(molecules, labels=None):
    """Each molecule is a chain of its atoms."""
    atoms = [
        (graph, at, atom) for graph, each in enumerate(molecules) for at, atom in enumerate(each.split())
    ]
    return {
        "graphs.csv": "graph,label\n"
        + "".join(f"{g},{labels or 'ab'[g % 2]}\n" for g in range(len(molecules))),
        "nodes.csv": "graph,id,label\n" + "".join(f"{graph},{at},{atom}\n" for graph, at, atom in atoms),
        "edges.csv": "graph,source,target\n" + "".join(f"{g},{at - 1},{at}\n" for g, at, _ in atoms if at),
    }


def as_tu(types, bonds):
    """Pairs of nodes."""
    return {
        "T_A.txt": "".join(f"{2 * at + 1},{2 * at + 2}\n" for at in range(len(bonds))),
        "T_graph_indicator.txt": "".join(f"{at // 2 + 1}\n" for at in range(len(types))),
        "T_graph_labels.txt": "".join(f"{at % 2}\n" for at in range(len(bonds))),
        "T_node_labels.txt": "".join(f"{each}\n" for each in types),
        "T_edge_labels.txt": "".join(f"{each}\n" for each in bonds),
    }


def fitted(data, model="gin"):
    return gbd.train(model, data, Split(range(len(data))), epochs=3)


def test_one_hot_labels_have_names(load):
    assert load(as_csv(TRAINING)).feature_names == ("label=Br", "label=C", "label=N", "label=O")
    tu = load({**as_tu(["3,0", "5,1"], [7]), "T_node_attributes.txt": "1\n2\n"}, features="both")
    assert tu.feature_names == ("attribute0", "label0=3", "label0=4", "label0=5", "label1=0", "label1=1")
    assert tu.edge_feature_names == ("label=7",)


@pytest.mark.parametrize("others", [[], ["Na N"], ["Ag Al Na Zn"]], ids=["fewer", "as many", "more"])
def test_a_molecule_gets_the_same_logits_in_any_batch(load, others):
    fit = fitted(training := load(as_csv(TRAINING)))
    torch.testing.assert_close(fit.predict(load(as_csv(["C O", *others])), [0]), fit.predict(training, [1]))


class Bonds(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.conv = GINEConv(torch.nn.Linear(features, classes), edge_dim=3)

    def forward(self, x, edge_index, edge_attr, batch):
        return global_add_pool(self.conv(x, edge_index, edge_attr), batch)


def test_the_node_and_edge_labels_of_tu_files_are_matched(load):
    fit = fitted(training := load(as_tu([0, 1, 2, 3, 1, 1], [0, 1, 2])), Bonds)
    torch.testing.assert_close(
        fit.predict(load(as_tu([2, 3, 4, 5], [1, 3])), [0]), fit.predict(training, [1])
    )


@pytest.mark.parametrize("form", [torch.Tensor.to_dense, torch.Tensor.to_sparse])
def test_a_new_type_is_none_of_the_known_ones(load, form):
    batch = load(as_csv(["O Na C"]))
    x = aligned(batch.replace(x=form(batch.x)), ("label=Br", "label=C", "label=O")).x
    assert x.to_dense().tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_guards_and_attacks_match_too_after_saving(load, tmp_path):
    training, batch = load(as_csv(TRAINING)), load(as_csv(["O Na"], labels="b"))
    gbd.audit(training).guard.save(tmp_path / "guard")
    gbd.attacks.RandomNodes(k=2, rate=0.5).fit(training, Split(range(4))).save(tmp_path / "attack")
    for use in (gbd.defenses.load(tmp_path / "guard").filter, gbd.attacks.load(tmp_path / "attack").trigger):
        assert use(batch).x.tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]


def test_a_molecule_of_new_types_alone_gets_the_logits_that_it_gets_in_a_batch(load):
    fit = fitted(load(as_csv(TRAINING)))
    torch.testing.assert_close(
        fit.predict(load(as_csv(["Na Cl"]))), fit.predict(load(as_csv(["Na Cl", "C O"])), [0])
    )


def test_names_outlast_a_transform_that_appends_columns(load):
    training, batch = (
        GraphSet.from_pyg(list(map(Constant(), load(as_csv(each)).to_pyg())))
        for each in (TRAINING, ["C O", "Na N"])
    )
    fit = fitted(training)
    torch.testing.assert_close(fit.predict(batch, [0]), fit.predict(training, [1]))


def test_types_that_have_nothing_in_common_are_refused(load):
    with pytest.raises(DataError, match=r"shares no feature .* 'label=0', and that 'label=Br'"):
        fitted(load(as_csv(TRAINING))).predict(load(as_tu([0, 1, 2, 3], [0, 0])))


def test_a_higher_degree_counts_as_the_highest_known():
    chains = GraphSet.from_edges([[0, 1, 3], [1, 2, 4]], [0, 3, 5], y=[0, 1])
    star, pair = GraphSet.from_edges([[0, 0, 0], [1, 2, 3]], [0, 4]), GraphSet.from_edges([[0], [1]], [0, 2])
    fit = fitted(chains)
    assert gbd.audit(chains).guard.filter(star).x.argmax(1).tolist() == [2, 1, 1, 1]
    assert fit.predict(star).equal(fit.predict(star.replace(x=torch.eye(3)[[2, 1, 1, 1]])))
    torch.testing.assert_close(fit.predict(pair), fit.predict(chains, [1]))


def test_a_batch_of_one_class_is_predicted_on_but_not_trained_on(load):
    fit, batch = fitted(load(as_csv(TRAINING))), load(as_csv(["C O", "N O"], labels="b"))
    assert (fit.class_names, fit.predict(batch).shape, fit.predict(batch, []).shape) == (
        ("a", "b"),
        (2, 2),
        (0, 2),
    )
    assert "single class" in batch.notes[-1]
    with pytest.raises(DataError, match="single class, 'b'"):
        fitted(batch)
