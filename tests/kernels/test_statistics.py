import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gbd import kernels, reference

FLOATS = st.sampled_from([np.float32, np.float64])
SEEDS = st.integers(0, 2**32 - 1)


@st.composite
def matrices(draw, scales=(1e-30, 1, 1e30)):
    """Widths on both sides of every vector length; means that dwarf the spread; rows of mostly zeros."""
    rng = np.random.default_rng(draw(SEEDS))
    shape = rng.integers(1, 40), draw(st.integers(1, 70) | st.sampled_from([128, 260]))
    values = (rng.standard_normal(shape) + rng.choice([0, 1e4])) * rng.choice(scales)
    return (values * (rng.random(shape) < rng.choice([0.05, 0.9, 1, 1]))).astype(draw(FLOATS))


def both_layouts(x, device):
    dense = torch.from_numpy(x).to(device)
    return dense, dense.to_sparse()


@given(x=matrices())
def test_row_std_agrees_with_the_reference(device, x):
    for matrix in both_layouts(x, device):
        found = kernels.row_std(matrix)
        assert (found.device.type, found.dtype) == (device.type, matrix.dtype)
        assert_allclose(found.cpu(), reference.row_std(x), rtol=1e-6)


@given(x=matrices(), edges=st.integers(0, 70), seed=SEEDS)
def test_edge_metrics_agree_with_the_reference(device, x, edges, seed):
    edge_index = np.random.default_rng(seed).integers(len(x), size=(2, edges))
    for matrix in both_layouts(x, device):
        distances, cosines = (
            kernels.edge_distance(matrix, edge_index),
            kernels.edge_cosine(matrix, edge_index),
        )
        assert_allclose(distances.cpu(), reference.edge_distance(x, edge_index), rtol=1e-6)
        assert_allclose(cosines.cpu(), reference.edge_cosine(x, edge_index), atol=1e-7)


@given(logits=matrices(scales=(1e-3, 1, 30)), ruled_out=st.booleans())
def test_entropy_agrees_with_the_reference(device, logits, ruled_out):
    if ruled_out:
        logits[:, 1::3] = -np.inf
    found = kernels.entropy(torch.from_numpy(logits).to(device))
    assert_allclose(found.cpu(), reference.entropy(logits), rtol=2e-5, atol=1e-34)


@given(
    count=st.integers(0, 40) | st.integers(500, 5000),
    levels=st.sampled_from([1, 3, 10**6]),
    dtype=FLOATS,
    fraction=st.floats(0, 1),
    largest=st.booleans(),
)
def test_cutoff_agrees_with_the_reference(device, count, levels, dtype, fraction, largest):
    scores = np.random.default_rng(count).integers(-levels, levels, count).astype(dtype)
    cutoff = kernels.top_cutoff(torch.from_numpy(scores).to(device), fraction, largest)
    assert (cutoff.device.type, cutoff.dim()) == (device.type, 0)
    assert cutoff.item() == reference.top_cutoff(scores, fraction, largest)


def test_large_input_on_any_threads(device, threads):
    rng = np.random.default_rng(0)
    x, edge_index = rng.standard_normal((4001, 40), np.float32), rng.integers(4001, size=(2, 3000))
    matrix = torch.from_numpy(x).to(device)
    assert_allclose(kernels.row_std(matrix).cpu(), reference.row_std(x), rtol=1e-6)
    assert_allclose(kernels.entropy(matrix).cpu(), reference.entropy(x), rtol=1e-5)
    assert_allclose(
        kernels.edge_cosine(matrix, edge_index).cpu(), reference.edge_cosine(x, edge_index), atol=1e-7
    )
    scores = rng.standard_normal(270_000, np.float32)
    assert kernels.top_cutoff(torch.from_numpy(scores).to(device), 0.03) == reference.top_cutoff(scores, 0.03)


def test_cutoff_survives_scores_that_mislead_its_sample(device):
    scores = torch.arange(8000.0, device=device)
    for period in range(38, 43):
        periodic = scores + 1e4 * (scores % period == 0)
        assert kernels.top_cutoff(periodic, 0.3) == periodic.sort().values[-2401]


@pytest.mark.parametrize(
    ("scores", "fraction", "flagged"),
    [
        ([1, 2, 3, 4], 0.5, 2),
        ([1, 3, 3, 4], 0.5, 1),
        ([5, 5, 5, 5], 0.75, 0),
        ([1, 2], 0, 0),
        ([1, 2], 1, 2),
        (range(100), 0.29, 29),
        ([-math.inf, 0, math.inf], 0.34, 1),
    ],
)
def test_ties_at_the_cutoff_are_spared(device, scores, fraction, flagged):
    scores = torch.tensor(scores, dtype=torch.float32, device=device)
    assert (scores > kernels.top_cutoff(scores, fraction)).sum() == flagged
    assert (-scores < kernels.top_cutoff(-scores, fraction, largest=False)).sum() == flagged


def test_rows_with_the_same_values_tie(device):
    """Otherwise rounding would decide which of them a cut-off flags."""
    rng = np.random.default_rng(0)
    x = rng.permuted(np.tile((np.arange(1433) < 18) / np.float32(18), (30, 1)), axis=1)
    scores = torch.cat([kernels.row_std(matrix) for matrix in both_layouts(x, device)])
    assert len(scores.unique()) == 1


def test_known_entropies(device):
    logits = torch.tensor([[0.0, 0], [0, -60], [1e30, -1e30]], device=device)
    assert_allclose(kernels.entropy(logits).cpu(), [math.log(2), 61 * math.exp(-60), 0], rtol=1e-5)
    assert_allclose(kernels.entropy(torch.zeros(2, 5000, device=device)).cpu(), math.log(5000), rtol=1e-6)


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize("column", [0, 5, 36])
def test_a_row_that_is_not_finite_spoils_only_its_own_score(device, poison, column):
    x = torch.arange(3 * 37.0, device=device).view(3, 37)
    x[1, column] = poison
    edge_index = [[0, 0, 2], [2, 1, 0]]
    for scores in (
        kernels.row_std(x),
        kernels.entropy(x),
        kernels.edge_distance(x, edge_index),
        kernels.edge_cosine(x, edge_index),
    ):
        assert scores.isfinite().tolist() == [True, False, True]
