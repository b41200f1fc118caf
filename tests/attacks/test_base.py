import pytest
import torch

import gbd
from gbd.archive import load_state, save_state
from gbd.attacks import LIA, Attack, LongDistance, Poisoning
from gbd.data.synthetic import citations, molecules
from gbd.evaluation import prepare


class Stamp(Attack):
    """A user's attack: it overwrites features."""

    task = "node"
    value: float = 2.0

    def poison(self, learned, data, split, seed):
        hosts = split.train[:3]
        stamped = self.trigger(learned, data, hosts, seed)
        return Poisoning(stamped.replace(y=data.y.index_fill(0, hosts, self.target)), split, hosts)

    def trigger(self, learned, data, ids, seed):
        return data.replace(x=data.x.to_dense().index_fill(0, ids, self.value))


@pytest.fixture(scope="module")
def graphs():
    return prepare(molecules(60), seed=0)


@pytest.fixture(scope="module")
def nodes():
    return prepare(citations(100, features=16, classes=3), seed=0)


@pytest.mark.parametrize(
    ("attack", "task"),
    [
        (LIA(perturb="always", surrogate_epochs=2, explainer_steps=3), "graphs"),
        (Stamp(value=3, target=2), "nodes"),
    ],
)
def test_a_loaded_backdoor_acts_as_the_saved_one(attack, task, request, tmp_path):
    data, split = request.getfixturevalue(task)
    saved = attack.fit(data, split, seed=7)
    saved.save(tmp_path / "attack.gbd")
    loaded = gbd.attacks.load(tmp_path / "attack.gbd")
    assert (loaded.attack, loaded.seed, loaded.details) == (attack, 7, saved.details)
    for part in ("data", "split", "clean_data", "clean_split"):
        assert getattr(loaded, part).fingerprint == getattr(saved, part).fingerprint
    torch.testing.assert_close(vars(loaded.truth), vars(saved.truth))
    assert loaded.trigger(data, split.test).fingerprint == saved.trigger(data, split.test).fingerprint


def test_a_file_cannot_make_gbd_import_anything(graphs, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "attack.gbd"
    LongDistance().fit(*graphs).save(path)
    save_state(path, {**load_state(path, "backdoor"), "attack": "planted:Attack"}, "backdoor")
    with pytest.raises(gbd.DataError, match="import that class before loading"):
        gbd.attacks.load(path)


def test_an_incomplete_file_is_named(tmp_path):
    save_state(tmp_path / "attack.gbd", {"seed": 1}, "backdoor")
    with pytest.raises(gbd.DataError, match=r"attack\.gbd is not a complete backdoor"):
        gbd.attacks.load(tmp_path / "attack.gbd")


def test_wrong_arguments_to_fit_are_named(graphs, nodes):
    data, split = graphs
    with pytest.raises(TypeError, match="from_pyg"):
        LongDistance().fit(data.to_pyg(), split)
    with pytest.raises(TypeError, match="split must be"):
        LongDistance().fit(data, split.train)
    with pytest.raises(gbd.SettingError, match="is for graph classification, not node"):
        LongDistance().fit(*nodes)
    with pytest.raises(gbd.GbdError, match="seed"):
        LongDistance().fit(data, split, seed=-1)


@pytest.mark.parametrize("ids", [[60], [-1], [1, 1], [[1]], [0.5]])
def test_wrong_ids_to_trigger_are_named(graphs, ids):
    with pytest.raises(gbd.DataError, match="ids"):
        LongDistance().fit(*graphs).trigger(graphs[0], ids)


def test_data_of_another_width_is_not_triggered(graphs):
    data, split = graphs
    with pytest.raises(gbd.DataError, match="has 2 features, but the attack was fitted on 7"):
        LongDistance().fit(data, split).trigger(data.replace(x=data.x[:, :2]))
