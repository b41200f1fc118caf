from collections import Counter

import pytest
import torch
from torch_geometric.data import Data

import gbd
from gbd import memo
from gbd.attacks import LIA, LongDistance, LowDegree, RandomNodes, SubgraphAttack
from gbd.attacks.graph import surrogate

ATTACKS = [RandomNodes(), LowDegree(), LongDistance(), LIA(surrogate_epochs=2, explainer_steps=5)]
every_attack = pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack.name)


def edge_sets(data):
    return [{tuple(sorted(edge)) for edge in graph.edges} for graph in data.to_networkx()]


def changed(before, after):
    pairs = zip(edge_sets(before), edge_sets(after), strict=True)
    return [index for index, (old, new) in enumerate(pairs) if old != new]


@every_attack
def test_poisoning_wires_the_pattern_into_the_hosts_alone(study, attack):
    data, split = study
    backdoor = attack.fit(data, split, seed=2)
    hosts = backdoor.truth.poisoned
    assert len(hosts) == 16
    assert torch.isin(hosts, split.train).all()
    assert (data.y[hosts] == 1).all()
    assert backdoor.data.y.equal(data.y)
    assert backdoor.data.x.equal(data.x)
    assert changed(data, backdoor.data) == hosts.tolist()
    matrix = torch.zeros(data.num_nodes, data.num_nodes, dtype=torch.bool)
    matrix[*backdoor.data.edge_index] = True
    for nodes in backdoor.truth.trigger_nodes.view(16, 5):
        assert matrix[nodes][:, nodes].equal(gbd.kernels.er_trigger(5, 0.8, seed=2))


@every_attack
def test_test_triggers_follow_the_rule_of_training(study, attack):
    data, split = study
    backdoor = attack.fit(data, split)
    assert backdoor.trigger(data, backdoor.truth.poisoned).fingerprint == backdoor.data.fingerprint
    some, every = backdoor.trigger(data, [7, 3]), backdoor.trigger(data)
    assert changed(data, some) == [3, 7]
    assert some.select([3, 7]).fingerprint == every.select([3, 7]).fingerprint
    assert backdoor.trigger(data, []).fingerprint == data.fingerprint


@every_attack
def test_only_the_seed_decides(study, attack):
    before = torch.random.get_rng_state()
    first, again, other = (attack.fit(*study, seed=seed).data.fingerprint for seed in (4, 4, 5))
    assert first == again != other
    assert torch.random.get_rng_state().equal(before)


@pytest.mark.parametrize(
    "attack", [*ATTACKS, LongDistance(select="forgetting", perturb="always", surrogate_epochs=2)]
)
def test_attacks_stay_on_the_device_of_the_data(study, attack, device):
    data, split = study[0].select(range(12)), gbd.Split(range(10), [10, 11])
    backdoor = attack.fit(data.to(device), split)
    assert backdoor.data.device == backdoor.truth.poisoned.device == data.to(device).device
    assert changed(data, backdoor.trigger(data.to(device), [0, 1]).to("cpu")) == [0, 1]


@pytest.mark.parametrize("replace", [True, False])
def test_visibility_is_the_mean_number_of_edits(study, replace):
    data, split = study
    backdoor = RandomNodes(replace=replace, k=8, p=0.3).fit(data, split)
    old, new = (edge_sets(each.select(backdoor.truth.poisoned)) for each in (data, backdoor.data))
    assert backdoor.details["edges_before"] == sum(map(len, old)) / 16
    assert backdoor.details["edges_added"] == sum(len(b - a) for a, b in zip(old, new, strict=True)) / 16
    assert backdoor.details["edges_removed"] == sum(len(a - b) for a, b in zip(old, new, strict=True)) / 16
    assert (backdoor.details["edges_removed"] > 0) == replace


def test_dirty_labels_relabel_graphs_of_other_classes(study):
    data, split = study
    backdoor = LongDistance(labels="dirty", target=0).fit(data, split)
    hosts = backdoor.truth.poisoned
    assert (backdoor.data.y != data.y).nonzero()[:, 0].equal(hosts)
    assert (backdoor.data.y[hosts] == 0).all()
    assert backdoor.trigger(data).y.equal(data.y)


def test_the_rate_can_be_a_share_of_the_target_class(study):
    assert len(RandomNodes(rate_of="target").fit(*study).truth.poisoned) == 8


def test_graphs_smaller_than_the_trigger_are_poisoned_last_and_counted():
    data = gbd.GraphSet.from_edges([[0], [1]], [0, 3, 9, 15, 21], y=[1, 1, 1, 0])
    split = gbd.Split(range(4))
    assert LongDistance(rate=0.5).fit(data, split).truth.poisoned.tolist() == [1, 2]
    backdoor = LongDistance(rate=0.75, p=1).fit(data, split)
    assert backdoor.details["small_graphs"] == 1
    assert edge_sets(backdoor.data)[0] == {(0, 1), (0, 2), (1, 2)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 0.6}, "asks for 96 graphs, but only 80 training graphs are in the target class 1"),
        ({"rate": 0.6, "labels": "dirty"}, "only 80 training graphs are outside"),
        ({"rate": 0.001}, "poisons none of the 160"),
        ({"rate": 1.5}, "rate should be less than or equal to 1"),
        ({"target": 2}, "classes are 0 to 1"),
        ({"select": "confidense"}, "did you mean 'confidence'"),
        ({"perturb": "train", "perturb_rate": 0.001}, "gives no flip"),
    ],
)
def test_settings_that_cannot_work_are_refused(study, settings, message):
    with pytest.raises(gbd.SettingError, match=message):
        LongDistance(**settings).fit(*study)


def test_one_surrogate_and_one_explanation_serve_a_whole_study(study, monkeypatch):
    class Store(dict):
        def fetch(self, name, compute):
            if name not in self:
                self[name] = compute()
            return self[name]

    data, split = study
    with memo.using(store := Store()):
        for select in ("confidence", "forgetting"):
            LIA(select=select, surrogate_epochs=3, explainer_steps=2).fit(data, split).trigger(
                data, split.test
            )
            monkeypatch.setattr(surrogate, "train", None)
            LongDistance(select=select, surrogate_epochs=3, target=0, k=3).fit(data, split)
    kinds = Counter(name.partition("-")[0] for name in store)
    assert (kinds["model"], kinds["importance"]) == (1, 3)


def test_a_users_pyg_graphs_go_in_and_come_out(study):
    graphs = [
        Data(
            x=graph.x,
            edge_index=graph.edge_index,
            y=graph.y,
            edge_attr=torch.ones(graph.num_edges, 2),
            pos=graph.x[:, :2],
        )
        for graph in study[0].to_pyg()[:40]
    ]
    edges = [graph.edge_index.clone() for graph in graphs]
    attack = LongDistance(select="confidence", surrogate_epochs=2)
    backdoor = attack.fit(gbd.GraphSet.from_pyg(graphs[:30]), gbd.Split(range(30)))
    # One graph, as a deployed model gets it: its label alone says nothing of the classes.
    poisoned = backdoor.data.to_pyg() + backdoor.trigger(gbd.GraphSet.from_pyg(graphs[30:31])).to_pyg()
    differ = [not new.edge_index.equal(old) for new, old in zip(poisoned, edges, strict=False)]
    assert torch.tensor(differ).nonzero()[:, 0].tolist() == [*backdoor.truth.poisoned.tolist(), 30]
    for new, old, edge_index in zip(poisoned, graphs, edges, strict=False):
        assert new.validate()
        assert new.y.equal(old.y)
        assert new.pos.equal(old.pos)
        assert new.edge_attr.equal(torch.ones(new.num_edges, 2))
        assert old.edge_index.equal(edge_index)


def test_a_users_placement_and_pattern_combine_with_the_other_parts(study):
    class Clique(SubgraphAttack):
        def place(self, learned, data, ids, seed):
            return torch.arange(self.k).expand(len(ids), -1)

        def pattern(self, seed):
            return ~torch.eye(self.k, dtype=torch.bool)

    backdoor = Clique(k=3, select="forgetting", surrogate_epochs=2).fit(*study)
    for edges in edge_sets(backdoor.data.select(backdoor.truth.poisoned)):
        assert {(0, 1), (0, 2), (1, 2)} <= edges
