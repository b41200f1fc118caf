"""The step that repairs a trained model, and its budget of trusted examples."""

import pytest
import torch

import gbd
from gbd.data import synthetic
from gbd.defenses import Defense
from gbd.evaluation import prepare
from gbd.evaluation.victim import trusted_split

SHOWN = []


class Retrain(Defense):
    def repair(self, state, fit, trusted):
        SHOWN.append(trusted)
        with torch.no_grad():
            for parameter in fit.model.parameters():
                parameter.zero_()
        return gbd.train("gcn", trusted.data, trusted.split, trusted.seed, epochs=40)


def poisoned(task):
    if task == "graph":
        return gbd.attacks.RandomNodes(labels="dirty", p=1, rate=0.2).fit(*prepare(synthetic.molecules(300)))
    return gbd.attacks.SBA(budget=60).fit(*prepare(synthetic.citations(1000, 64, 3), protocol="80-20"))


@pytest.mark.parametrize("task", ["graph", "node"])
def test_a_repair_is_shown_its_budget_of_clean_labels_and_no_other(task):
    backdoor = poisoned(task)
    budget, ids = len(backdoor.clean_split.train) // 4, trusted_split(backdoor, 0.25, seed=0).train
    assert len(ids) == budget
    assert torch.isin(ids, backdoor.clean_split.train).all()
    assert not torch.isin(ids, backdoor.truth.poisoned).any()

    record, trusted = gbd.evaluate(backdoor, defense=Retrain(), epochs=1, trusted=0.25), SHOWN[-1]
    assert (record["trusted"], record["trusted_examples"]) == (0.25, budget)
    assert (trusted.data.y >= 0).nonzero().flatten().equal(trusted.split.train)
    assert trusted.data.y[trusted.split.train].bincount().equal(backdoor.clean_data.y[ids].bincount())
    hidden = len(backdoor.data) - budget if task == "graph" else len(backdoor.split.test)
    assert len(trusted.data) == len(backdoor.data) - hidden


def test_the_repaired_model_is_what_is_measured():
    backdoor = poisoned("node")
    plain, repaired = (
        gbd.evaluate(backdoor, defense=each, epochs=100, trusted=0.5) for each in (None, Retrain())
    )
    assert repaired["asr"] < plain["asr"] - 0.3
    assert "trusted" not in plain
    assert gbd.evaluate(backdoor, defense=Retrain(stage="inference"), epochs=100)["asr"] == plain["asr"]


def test_the_given_model_is_left_alone():
    data, split = prepare(synthetic.molecules(40))
    fit = gbd.train("gcn", data, split, epochs=1)
    before = fit.predict(data)
    Retrain().fit(data, split).repair(fit, data, gbd.Split(split.val))
    assert fit.predict(data).equal(before)


def test_a_study_sweeps_the_budget_of_the_defenses_that_repair():
    study = {"dataset": synthetic.molecules(100), "attack": "random", "epochs": 1, "workers": 1}
    results = gbd.experiments.sweep(study, defense=["none", Retrain], trusted=[0.1, 0.2])
    assert sorted(record.get("trusted_examples", 0) for record in results.records) == [0, 8, 16]
    assert "trusted" in gbd.report.Report(results).tables[0].columns
    with pytest.raises(gbd.SettingError, match="trusted must be a share"):
        gbd.experiments.Sweep(study, trusted=0)
