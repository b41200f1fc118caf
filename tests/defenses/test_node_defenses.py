import importlib.util
from pathlib import Path

import pytest
import torch
from torch.nn.functional import cosine_similarity
from torch.utils._python_dispatch import TorchDispatchMode

import gbd
from gbd.data import NodeGraph, Split
from gbd.data.synthetic import citations
from gbd.defenses import MAD, MADDistance, MADEntropy, MADStd, Prune, PruneLD
from gbd.defenses.node.rigbd import leading_run
from gbd.defenses.node.toggles import EdgeToggles
from gbd.errors import SettingError
from gbd.kernels import prune
from tests.node_cases import DEFENSES, backdoor


@pytest.mark.parametrize("name", ["od", "mad"])
def test_a_filter_stops_conspicuous_triggers(name):
    made, defense = backdoor("gta"), DEFENSES[name]
    record = gbd.evaluate(made, defense=defense)
    assert record["asr"] < record["untriggered_rate"] + 0.1
    assert record["trigger_links_cut"] == record["recall"] == 1
    assert record["auroc"] > 0.95


def test_prune_deletes_unlike_edges_and_prune_ld_their_labels_too():
    data, split = backdoor("sba").data, backdoor("sba").split
    unlike = cosine_similarity(*data.x[data.edge_index]) <= 0.05
    cleaned, kept = Prune(threshold=0.05).fit(data, split).sanitize(data, split)
    assert cleaned.edge_index.equal(data.edge_index[:, ~unlike])
    assert kept.train.equal(split.train)
    cleaned, kept = PruneLD(threshold=0.05).fit(data, split).sanitize(data, split)
    assert cleaned.edge_index.equal(data.edge_index[:, ~unlike])
    assert kept.train.equal(split.train[~torch.isin(split.train, data.edge_index[:, unlike])])


def test_mad_is_the_union_of_its_detectors_each_at_its_quota():
    data, split = backdoor("gta").data, backdoor("gta").split
    settings = {"epochs": 30, "quantile": 0.05}
    alone = [kind(**settings).fit(data, split).signals[0] for kind in (MADStd, MADDistance, MADEntropy)]
    spread, distance, confidence = (signal.flags for signal in alone)
    visible = len(data) - len(split.test)
    assert confidence.sum() == int(0.05 * visible)
    assert int(0.05 * len(distance)) - 2 <= distance.sum() <= 0.05 * len(distance)
    assert data.x[spread].std(1).min() > data.x[~spread & (alone[0].scores > 0)].std(1).max()

    touched = (spread | confidence)[data.edge_index].any(0)
    cleaned, kept = MAD(**settings).fit(data, split).sanitize(data, split)
    assert cleaned.edge_index.equal(data.edge_index[:, ~(touched | distance)])
    assert kept.train.equal(split.train[~(spread | confidence)[split.train]])
    cleaned, kept = MAD(**settings, combine="conjunction").fit(data, split).sanitize(data, split)
    assert cleaned.edge_index.equal(data.edge_index[:, ~(touched & distance)])
    assert kept.train.equal(split.train)
    with pytest.raises(SettingError, match="all three"):
        MADStd(combine="conjunction")


def test_mads_cutoffs_hold_however_many_triggers_come_at_inference():
    made = backdoor("gta")
    guard = MADStd(quantile=0.08).fit(made.data, made.split)
    assert guard.filter(made.trigger(made.clean_data)).adjacency.degree[400::3].sum() == 0


@pytest.mark.parametrize(
    ("labels", "suspects"),
    [([2, 2, 0, 2, 1, 0, 2], [0, 1, 3]), ([1, 0, 2, 1], [0]), ([3, 3, 3], [0, 1, 2]), ([1], [0])],
)
def test_rigbd_suspects_lead_the_ranking(labels, suspects):
    assert leading_run(torch.tensor(labels)).nonzero().flatten().tolist() == suspects


def test_rigbd_unlearns_its_suspects_and_leaves_the_graph():
    made = backdoor("gta")
    data, split = made.data, made.split
    guard = DEFENSES["rigbd"].fit(data, split)
    assert guard.sanitize(data, split)[0] is data
    assert torch.isin(guard.flags.nonzero(), split.train).all()
    assert len(data.y[guard.flags].unique()) == 1
    assert guard.scores[made.truth.poisoned].mean() > guard.scores[made.clean_split.train].mean()

    fit = guard.train("sage", data, split)
    right = fit.predict(data).argmax(1) == data.y
    assert (fit.settings["epochs"], fit.settings["keep"]) == (400, "last")
    assert not right[guard.flags].any()
    assert right[split.train[~guard.flags[split.train]]].float().mean() > 0.9


def test_dmgnn_finds_hosts_and_is_called_an_approximation():
    record = gbd.evaluate(backdoor("gta"), defense=DEFENSES["dmgnn"])
    assert record["recall"] >= 0.5
    assert record["trigger_links_cut"] >= 0.5
    study = {"dataset": citations(100, 16), "attack": "sba", "defense": "dmgnn", "graphs": 1, "seeds": 0}
    results = gbd.experiments.sweep(study, workers=1, epochs=1)
    assert "dmgnn (approximation)" in str(gbd.report.Report(results))


@torch.no_grad()
def test_edge_toggles_are_exact_without_triangles():
    generator = torch.Generator().manual_seed(0)
    edges = torch.randint(8, (2, 30), generator=generator) + torch.tensor([[0], [8]])
    data = NodeGraph.from_edges(edges, x=torch.randn(16, 5, generator=generator), y=torch.arange(16) % 3)
    fit = gbd.train("gcn", data, Split(torch.arange(16)), epochs=10)
    ends = data.edge_index
    present, asked = ends.sum(0) % 3 != 0, (ends[0] % 2 == 0).nonzero().flatten()

    found = EdgeToggles(fit.model, data, asked).logits(present)
    for at, (v, u) in enumerate(ends[:, asked].T.tolist()):
        this = ((ends == v) | (ends == u)).all(0)
        for logits, kept in zip(found, (present | this, present & ~this), strict=True):
            torch.testing.assert_close(logits[at], fit.predict(prune(data, edges=~kept), [v])[0])


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_sparse:
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize("name", DEFENSES)
def test_no_defense_builds_a_matrix_of_node_pairs(name):
    data, split = gbd.evaluation.prepare(citations(3000, features=16, density=1))
    defense = DEFENSES[name].model_copy(
        update={} if name in ("prune", "prune-ld", "dmgnn") else {"epochs": 2}
    )
    with LargestTensor() as largest:
        defense.fit(data, split).filter(data)
    assert 3000 < largest.size < 200 * 3000


def test_mad_stops_the_ugba_authors_own_attack_on_cora(real_data):
    spec = importlib.util.spec_from_file_location(
        "example", Path(__file__).parents[2] / "examples/mad_on_cora.py"
    )
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    (undefended, accuracy), (trained, _), (filtered, filtered_accuracy) = example.compare(
        real_data / "cora-ugba.npz"
    ).values()
    assert min(undefended, trained) > 0.95
    assert filtered < 0.1
    assert filtered_accuracy > accuracy - 0.04
