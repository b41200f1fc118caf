import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gbd._native import host
from gbd.data.adjacency import merge_edges
from gbd.reference import edge_list


def check_merge(pairs, nodes, device):
    expected = edge_list.merge_edges(pairs)
    edge_index = torch.tensor(pairs, dtype=torch.int64, device=device).view(-1, 2).T
    for trace in (False, True):
        merged = merge_edges(edge_index, nodes, trace=trace)
        assert list(zip(*merged.adjacency.edge_index.tolist(), strict=True)) == list(expected)
        assert merged.adjacency.num_nodes == nodes
        assert (merged.repeated, merged.one_way) == (
            len(pairs) - len(set(pairs)),
            len(expected) - len(set(pairs)),
        )
    assert merged.source.tolist() == list(expected.values())


@given(st.sampled_from([1, 5, 40, 70_000]), st.data())
def test_merging_matches_the_reference(device, nodes, draws):
    node = st.integers(0, nodes - 1)
    pairs = draws.draw(st.lists(st.tuples(node, node), max_size=60))
    entries = list(edge_list.merge_edges(pairs))
    for listing in (pairs, sorted(set(pairs)), entries, entries[1:]):
        check_merge(listing, nodes, device)


@pytest.mark.parametrize("nodes", [2**20 - 1, 2**20, 2**22])
def test_merging_at_the_widths_where_entries_grow(nodes):
    check_merge([(nodes - 1, 0), (nodes - 2, nodes - 1), (5, nodes // 2), (0, nodes - 1)], nodes, "cpu")


def test_merging_many_pairs_on_any_number_of_threads(threads):
    rng = np.random.default_rng(0)
    pairs = (rng.random((70_000, 2)) ** 4 * 5000).astype(int)
    check_merge(list(map(tuple, pairs.tolist())), 5000, "cpu")


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=4),
    st.lists(st.integers(0, 3), max_size=2),
    st.sampled_from([torch.bool, torch.bfloat16, torch.int64]),
    st.sampled_from([0, 1]),
)
def test_concatenating_matches_torch(lengths, rest, dtype, axis):
    whole = (torch.rand(*[2] * axis, sum(lengths), *rest, generator=torch.Generator()) * 9).round().to(dtype)
    joined, found = host().concatenate(list(whole.split(lengths, axis)), axis)
    assert (joined.dtype, joined.shape, found) == (dtype, whole.shape, lengths)
    assert joined.equal(whole)


def test_concatenating_on_any_number_of_threads(threads):
    whole = torch.arange(400_000)
    assert host().concatenate(list(whole.tensor_split([0, 7, 7, 300_001])), 0)[0].equal(whole)


@pytest.mark.parametrize(
    "other",
    [
        None,
        np.ones((2, 2)),
        torch.ones(2, 3),
        torch.ones(2),
        torch.ones(2, 2).double(),
        torch.ones(2, 2).T,
        torch.ones(2, 2).to_sparse(),
        torch.ones(2, 2, device="meta"),
        torch.nn.Parameter(torch.ones(2, 2)),
    ],
)
def test_concatenating_declines_what_it_cannot_copy(other):
    assert host().concatenate([torch.ones(2, 2), other], 0) is None
