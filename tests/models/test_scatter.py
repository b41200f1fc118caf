"""The segment reductions inside the operators, and their gradients, beside torch-scatter's."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from gbd._native import backend
from gbd.engine.steps import Attend, Pass, Propagate
from gbd.models import build
from tests.strategies import SEEDS, graph_sets, node_graphs

scatter = pytest.importorskip("torch_scatter", reason="needs torch-scatter: see docs/install.md")
WIDTHS = st.sampled_from([1, 3, 16, 35])


def whole_batch(name, data, device):
    return build(name, data.to(device)).plan(data.to(device), compress=False).batch()


def random_rows(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def assert_same(step, batch, h, expected, device, vectors=None):
    """The step's result, and its gradients for the input and for attention's vectors."""
    ours = h.detach().to(device)
    native, slope = backend(ours), random_rows(0, expected.shape)[0].detach()
    wanted = {} if vectors is None else {id(step.vectors): torch.empty_like(step.vectors)}
    trace = step.forward(run := Pass(native, batch, wanted), ours)
    by_input = step.backward(run, trace, slope.to(device), None)
    gradients = torch.autograd.grad(expected, [h] if vectors is None else [h, vectors], slope)
    found = [trace.result, by_input, *wanted.values()]
    assert_close(found, [expected, *gradients], atol=1e-4, rtol=1e-4, check_device=False)


@given(graph_sets(), WIDTHS, SEEDS)
def test_mean_pooling(device, data, width, seed):
    batch, (h,) = whole_batch("gcn", data, device), random_rows(seed, (data.num_nodes, width))
    expected = scatter.segment_csr(h, data.node_offsets, reduce="mean")
    assert_same(Propagate(batch.plan.depth), batch, h, expected, device)


@given(node_graphs(), WIDTHS, SEEDS)
def test_sum_aggregation(device, data, width, seed):
    (h,), (senders, receivers) = random_rows(seed, (len(data), width)), data.edge_index
    expected = h + scatter.scatter_sum(h[senders], receivers, dim=0, dim_size=len(data))
    assert_same(Propagate(0), whole_batch("gin", data, device), h, expected, device)


@given(node_graphs(), WIDTHS, SEEDS)
def test_mean_aggregation(device, data, width, seed):
    (h,), (senders, receivers) = random_rows(seed, (len(data), 2 * width)), data.edge_index
    own, sent = h.chunk(2, dim=1)
    expected = own + scatter.scatter_mean(sent[senders], receivers, dim=0, dim_size=len(data))
    assert_same(Propagate(0, parts=2), whole_batch("sage", data, device), h, expected, device)


@given(node_graphs(), WIDTHS, st.sampled_from([1, 2, 17]), SEEDS)
def test_attention_softmax(device, data, width, heads, seed):
    h, vectors = random_rows(seed, (len(data), heads * width), (2 * heads, width))
    edges = data.edge_index[:, data.edge_index[0] != data.edge_index[1]]
    senders, receivers = torch.cat([edges, torch.arange(len(data)).expand(2, -1)], dim=1)
    z = h.view(-1, heads, width)
    logits = (z[senders] * vectors[:heads]).sum(2) + (z[receivers] * vectors[heads:]).sum(2)
    shares = scatter.scatter_softmax(torch.nn.functional.leaky_relu(logits, 0.2), receivers, dim=0)
    expected = scatter.scatter_sum(shares[..., None] * z[senders], receivers, dim=0).flatten(1)
    step = Attend(0, vectors.detach().to(device))
    assert_same(step, whole_batch("gat", data, device), h, expected, device, vectors)
