import dataclasses

import pytest
import torch

import gbd
from gbd.data import NodeGraph, Split
from gbd.data.synthetic import citations, molecules
from gbd.defenses import Defense, Signal, View
from gbd.errors import DataError, SettingError
from tests.node_cases import DEFENSES, backdoor

SHOWN = []


class Spy(Defense):
    def learn(self, view):
        SHOWN.append(view.data)
        return {"view": view}

    def inspect(self, state, data):
        SHOWN.append(data)
        return []

    def train(self, state, view, model, **settings):
        SHOWN.append(view.data)
        return super().train(state, view, model, **settings)


class Marked(Defense):
    """Flags by the first feature, which these tests set to each node's id."""

    unit: str = "node"

    def inspect(self, state, data):
        scores = data.x.to_dense()[:, 0]
        if self.unit == "edge":
            scores = scores[data.edge_index].sum(0)
        elif self.unit == "graph":
            scores = scores[data.node_offsets[:-1]]
        return [Signal("a multiple of five", scores, scores % 5 == 0, self.unit, unlabel=True)]


def numbered(data):
    ids = torch.arange(data.num_nodes).float()[:, None]
    return data.replace(x=ids), Split.random(len(data), (0.4, 0.2, 0.2))


@pytest.mark.parametrize("clean", [citations(60), molecules(30)], ids=["nodes", "graphs"])
def test_a_defense_is_shown_no_test_data_and_no_other_labels(clean):
    data, split = numbered(clean)
    names = tuple(f"id {index}" for index in range(len(data)))
    data = data.replace(ids=names, split=split, node_attrs={"secret": torch.ones(data.num_nodes)})
    SHOWN.clear()
    guard = Spy().fit(data, split)
    guard.train("gcn", data, split, epochs=1)
    guard.filter(data)

    view = guard.state["view"]
    owner = torch.arange(len(data)) if data.task == "node" else data.batch
    first_nodes = view.data.x[:, 0].long()
    original = owner[first_nodes if data.task == "node" else first_nodes[view.data.node_offsets[:-1]]]
    assert [field.name for field in dataclasses.fields(View)] == ["data", "split", "seed"]
    assert not torch.isin(original, split.test).any()
    assert not original.equal(original.sort().values)
    assert original[view.split.train].sort().values.equal(split.train)
    assert view.data.y.equal(
        data.y[original].where(torch.isin(original, torch.cat([split.train, split.val])), -1)
    )
    assert SHOWN[2].fingerprint == view.data.fingerprint
    assert (SHOWN[3].y == -1).all()
    assert all(shown.ids is None and shown.split is None and not shown.node_attrs for shown in SHOWN)


def test_findings_on_nodes_come_in_the_callers_ids():
    data, split = numbered(citations(60))
    guard = Marked().fit(data, split, seed=3)
    visible = ~torch.isin(torch.arange(60), split.test)
    flagged = (torch.arange(60) % 5 == 0) & visible

    assert guard.flags.equal(flagged)
    assert guard.reasons == dict.fromkeys(flagged.nonzero().flatten().tolist(), "a multiple of five")
    assert guard.scores[visible].tolist() == pytest.approx([(rank + 1) / 48 for rank in range(48)])
    assert (guard.scores[~visible] == 0).all()
    cleaned, kept = guard.sanitize(data, split)
    assert cleaned.edge_index.equal(data.edge_index[:, ~flagged[data.edge_index].any(0)])
    assert kept.train.equal(split.train[split.train % 5 != 0])
    assert kept.val.tolist() == split.val[split.val % 5 != 0].tolist() != split.val.tolist()
    assert (kept.test.equal(split.test), cleaned.x.equal(data.x)) == (True, True)
    assert guard.filter(data).edge_index.equal(data.edge_index[:, (data.edge_index % 5 != 0).all(0)])


def test_findings_on_edges_come_in_the_callers_ids():
    data, split = numbered(citations(60))
    guard = Marked(unit="edge").fit(data, split)
    flagged = (data.edge_index.sum(0) % 5 == 0) & ~torch.isin(data.edge_index, split.test).any(0)
    assert guard.signals[0].flags.equal(flagged)
    assert guard.flags.nonzero().flatten().equal(data.edge_index[:, flagged].unique())


def test_flagged_graphs_leave_the_training_set():
    data, split = numbered(molecules(40))
    cleaned, kept = Marked(unit="graph").fit(data, split).sanitize(data, split)
    assert kept.train.equal(split.train[data.node_offsets[split.train] % 5 != 0])
    assert cleaned.edge_index.equal(data.edge_index)


@pytest.mark.parametrize("stage", ["both", "train", "inference"])
def test_the_stage_decides_where_a_defense_acts(stage):
    data, split = numbered(citations(60))
    guard = Marked(stage=stage).fit(data, split)
    assert (guard.sanitize(data, split)[0].num_edges < data.num_edges) == (stage != "inference")
    assert (guard.filter(data).num_edges < data.num_edges) == (stage != "train")


@pytest.mark.parametrize("name", DEFENSES)
def test_test_nodes_and_hidden_labels_change_nothing(name):
    made = backdoor("gta")
    data, split = made.data, made.split
    shown = torch.cat([split.train, split.val])
    links = torch.stack([split.test, split.train[: len(split.test)]])
    other = NodeGraph.from_edges(
        torch.cat([data.edge_index, links], dim=1),
        x=data.x.index_fill(0, split.test, 9.0),
        y=torch.zeros_like(data.y).index_copy(0, shown, data.y[shown]),
    )
    assert DEFENSES[name].fit(other, split, 1).scores.equal(DEFENSES[name].fit(data, split, 1).scores)


def test_misuse_is_named():
    data, split = numbered(citations(60))
    guard = Marked().fit(data, split)
    with pytest.raises(DataError, match="use filter"):
        guard.sanitize(numbered(citations(60, seed=1))[0], split)
    with pytest.raises(DataError, match="256 features"):
        guard.filter(citations(60))
    with pytest.raises(SettingError, match="every training label"):
        guard.sanitize(data, Split([int(guard.flags.nonzero()[0])]))
    with pytest.raises(SettingError, match="for node classification"):
        gbd.defenses.MAD().fit(molecules(20), Split.random(20))
    with pytest.raises(TypeError, match="split must be"):
        gbd.defenses.MAD().fit(data, split.train)


def test_a_signal_of_the_wrong_length_is_named():
    class Short(Defense):
        def inspect(self, state, data):
            return [Signal("short", torch.zeros(3), torch.zeros(3, dtype=torch.bool))]

    with pytest.raises(DataError, match="'short' needs a score and a bool flag for each node"):
        Short().fit(*numbered(citations(60)))


def test_the_hooks_that_a_study_asks_beforehand_see_no_test_labels():
    labels_seen = []

    class Curious(Defense):
        def for_data(self, data):
            labels_seen.append(int((data.y >= 0).sum()))
            return self

        def check(self, data, split):
            labels_seen.append(int((data.y >= 0).sum()) - len(split.train) - len(split.val) + len(split.test))

    study = {"dataset": molecules(100), "attack": "random", "defense": Curious, "epochs": 1}
    assert len(gbd.experiments.sweep(study, workers=1).records) == 1
    assert len(labels_seen) >= 3
    assert not any(labels_seen)


@pytest.mark.parametrize("sparse", [False, True])
def test_named_features_are_matched_by_name(sparse, tmp_path):
    data = citations(60, features=3, density=1).replace(feature_names=["a", "b", "c"])
    data = data.replace(x=data.x.mul(30).round())
    Marked().fit(data, Split.random(60)).save(tmp_path / "guard.gbd")
    guard, x = gbd.defenses.load(tmp_path / "guard.gbd"), data.x[:, [2, 0, 1]]
    moved = data.replace(x=x.to_sparse() if sparse else x, feature_names=["c", "a", "b"])

    filtered = guard.filter(moved)
    assert filtered.x.to_dense().equal(data.x)
    assert filtered.num_edges == guard.filter(data).num_edges < data.num_edges
    with pytest.raises(DataError, match="no feature 'b'"):
        guard.filter(data.replace(feature_names=["a", "c", "d"]))


def test_a_lone_signal_is_refused_by_name():
    class Lone(Marked):
        def inspect(self, state, data):
            return super().inspect(state, data)[0]

    with pytest.raises(TypeError, match="list of Signals, not Signal"):
        Lone().fit(*numbered(citations(60)))
