import pytest
import torch

import gbd
from gbd.data.synthetic import molecules
from gbd.defenses import Subsample
from gbd.evaluation import prepare


@pytest.fixture(scope="module")
def study():
    return prepare(molecules(100), seed=0)


class Scripted:
    """Stands in for a victim: it answers each sample with the next probabilities."""

    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def predict(self, data, ids=None):
        self.seen.append(data)
        return torch.tensor(self.answers.pop(0)).log().expand(len(data), -1)


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        ([[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]], 0),
        ([[0.6, 0.4], [0.1, 0.9]], 1),
        ([[0.9, 0.1], [0.4, 0.6]], 0),
    ],
)
def test_the_majority_wins_and_summed_probability_breaks_ties(study, answers, winner):
    guard = Subsample(samples=len(answers)).fit(*study)
    assert (
        guard.predict(Scripted(*answers), study[0], torch.tensor([4, 2])).argmax(1).tolist() == [winner] * 2
    )


def test_twenty_different_samples_keep_four_fifths_of_the_edges(study):
    data, split = study
    victim = Scripted(*[[0.5, 0.5]] * 20)
    Subsample().fit(data, split).predict(victim, data)
    assert len({sample.fingerprint for sample in victim.seen}) == 20
    assert sum(sample.num_edges for sample in victim.seen) / 20 / data.num_edges == pytest.approx(
        0.8, abs=0.01
    )


@pytest.mark.parametrize(("settings", "plain"), [({}, True), ({"stage": "both"}, False)])
def test_training_is_subsampled_only_on_request(study, settings, plain):
    guard = Subsample(**settings).fit(*study)
    first, again = (guard.train("gcn", *study, epochs=2).history for _ in range(2))
    assert first == again
    assert (first == gbd.train("gcn", *study, epochs=2).history) == plain


def test_each_epoch_trains_on_a_new_sample(study, monkeypatch):
    samples = []

    def recorded(*arguments):
        samples.append(gbd.kernels.subsample(*arguments))
        return samples[-1]

    monkeypatch.setattr("gbd.defenses.graph.subsample.subsample", recorded)
    Subsample(stage="both").fit(*study).train("gcn", *study, epochs=3)
    assert len({sample.fingerprint for sample in samples}) == 3
