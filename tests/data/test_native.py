import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gbd._native import host
from gbd.data.adjacency import merge_edges
from gbd.io.formats.csv_keys import find
from gbd.reference import edge_list

NAMES = (
    st.text("ab\0é", max_size=3)
    | st.text("ab", min_size=4, max_size=9).map(lambda text: text * 2)
    | st.text("a")
)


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


@given(st.lists(NAMES), st.lists(st.lists(NAMES), min_size=1, max_size=3))
def test_finding_names_matches_the_reference(device, names, chunks):
    queries = pa.chunked_array([pa.array(["cut off", *chunk])[1:] for chunk in chunks])
    found = find(pa.chunked_array([names], pa.string()), queries)
    assert found[0].tolist() == edge_list.find_names(names, queries.to_pylist())


@given(
    st.lists(st.integers(0, 20), min_size=6),
    st.lists(st.text("0123:/ é", max_size=9) | st.text("01", max_size=2)),
)
def test_finding_numbers_matches_the_reference(device, numbers, queries):
    names = list(map(str, numbers))
    found = find(pa.chunked_array([names]), pa.chunked_array([queries + names]))
    assert found[0].tolist() == edge_list.find_names(names, queries + names)


@pytest.mark.parametrize("prefix", ["", "node-"])
def test_finding_many_names_on_any_number_of_threads(threads, prefix):
    order = np.random.default_rng(0).permutation(50_000)
    names = pa.array([f"{prefix * (at % 3)}{at}" for at in range(len(order))])
    queries = pa.chunked_array([names.take(part) for part in np.split(order, 10)])
    assert find(pa.chunked_array([names]), queries)[0].tolist() == order.tolist()


def test_only_strings_are_searched():
    with pytest.raises(ValueError, match="Arrow strings"):
        find(pa.chunked_array([[1]]), pa.chunked_array([["1"]]))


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
