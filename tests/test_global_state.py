"""The caller's torch modes and global generators change no result, and are left as they were."""

import random
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import torch
from torch_geometric.nn import GCN

import gbd
from gbd.archive import digest
from gbd.attacks import DPGBA, LIA, Attack, Poisoning
from gbd.data import synthetic
from gbd.defenses import MAD, XGBD
from gbd.evaluation import prepare


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


MODES = {
    "float64": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "another default device": lambda: setting(torch.set_default_device, "meta", None),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "deterministic": lambda: setting(torch.use_deterministic_algorithms, True, False),
}


def modes():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


def own_model(features, classes):
    return GCN(features, 8, 2, classes, dropout=0.5)


def whole_line(task):
    """What each public step gives, from making the data to auditing it."""
    if task == "graph":
        data, model, defense = synthetic.molecules(60), "gat", XGBD(detector_epochs=2, explainer_steps=2)
        attack = LIA(perturb="always", surrogate_epochs=2, explainer_steps=2)
    else:
        data, model, defense = synthetic.citations(120, features=16, classes=3), own_model, MAD()
        attack = DPGBA(epochs=2)
    data, split = prepare(type(data).from_pyg(data.to_pyg()), seed=0)
    backdoor = attack.fit(data, split)
    guard = defense.fit(backdoor.data, backdoor.split)
    fit = gbd.train(model, *guard.sanitize(backdoor.data, backdoor.split), epochs=2)
    return {
        "logits": fit.predict(guard.filter(backdoor.trigger(data, split.test))),
        "scores": guard.scores,
        "record": gbd.evaluate(backdoor, "gin", epochs=2),
        "audit": gbd.audit(backdoor.data, backdoor.split).scores,
    }


@cache
def usual_digest(task):
    return digest(whole_line(task))


@pytest.mark.parametrize("task", ["graph", "node"])
@pytest.mark.parametrize("mode", MODES)
def test_the_callers_mode_changes_nothing(mode, task):
    with MODES[mode]():
        before, found = modes(), whole_line(task)
        assert modes() == before
    assert digest(found) == usual_digest(task)


class Careless(Attack):
    """Draws from every global generator, at every step."""

    def learn(self, data, split, seed):
        return {"value": self.noise()}

    def poison(self, learned, data, split, seed):
        return Poisoning(self.trigger(learned, data, split.train[:3], seed), split, split.train[:3])

    def trigger(self, learned, data, ids, seed):
        return data.replace(x=data.x.index_fill(0, ids, learned["value"] + self.noise()))

    def noise(self):
        return torch.rand(1).item() + np.random.rand() + random.random()


def generators():
    return torch.get_rng_state().tolist(), np.hstack(np.random.get_state()[1:]).tolist(), random.getstate()


def test_a_users_attack_repeats_for_a_seed_and_leaves_the_generators_alone():
    data, split = prepare(synthetic.citations(60, features=4, classes=2))

    def made(seed):
        Careless().noise()
        before, backdoor = generators(), Careless().fit(data, split, seed)
        triggered = backdoor.trigger(data, split.test)
        assert generators() == before
        return backdoor.data.fingerprint, triggered.fingerprint

    assert made(2**40) == made(2**40)
    assert not set(made(2**40)) & set(made(0))
