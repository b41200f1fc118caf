import pytest
import torch
from sklearn.mixture import GaussianMixture

import gbd
from gbd.defenses.node.losplit import two_clusters
from tests.node_cases import backdoor


@pytest.mark.parametrize("seed", range(4))
def test_the_split_is_that_of_scikit_learns_mixture(seed):
    values = torch.randn(80, generator=torch.Generator().manual_seed(seed)).double()
    values[:15] = values[:15] / 3 - 6
    parts = torch.from_numpy(GaussianMixture(2, random_state=0).fit_predict(values[:, None].numpy()))
    low, high = values[parts == parts[0]], values[parts != parts[0]]
    expected = float(low.max() + high.min()) / 2, float(high.mean() - low.mean())
    assert two_clusters(values) == pytest.approx(expected)


@pytest.mark.parametrize("values", [[3.0], [2.0, 2.0, 2.0]])
def test_without_two_clusters_nothing_is_below_the_threshold(values):
    threshold, gap = two_clusters(torch.tensor(values))
    assert threshold < 0 == gap


def test_it_finds_the_hosts_and_unlearns_the_trigger():
    made = backdoor("gta")
    labels = made.data.y.clone()
    record = gbd.evaluate(made, defense=gbd.defenses.LoSplit(), seed=1)
    assert record["recall"] > 0.8
    assert record["asr"] < 0.3
    assert made.data.y.equal(labels)
