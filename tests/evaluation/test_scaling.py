from math import asinh

import pytest
import torch

import gbd
from gbd.evaluation import prepare

NAMES = ["amount", "flag", "share", "rare"]
X = torch.tensor([[10, 1, 0.5, 0], [20, 0, -3, 0], [60, 1, 7, 400], [1e6, 0, 500, 0]])
SCALED = [[asinh(-1), 1, 0.5, 0], [0, 0, -3, 0], [asinh(4), 1, 7, asinh(1)], [10, 0, 500, 0]]


def nodes(x, **fields):
    split = gbd.Split([0, 1, 2], test=[3])
    return gbd.NodeGraph.from_edges([[0], [1]], x=x, y=[0, 1, 0, 1], split=split, **fields)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("task", ["node", "graph"])
def test_the_training_rows_alone_decide(task, sparse):
    x = X.to_sparse() if sparse else X
    graphs = gbd.GraphSet.from_edges(
        [[0], [1]], [0, 2, 3, 4], x=x, y=[0, 1, 0], split=gbd.Split([0, 1], test=[2])
    )
    data = nodes(x) if task == "node" else graphs
    scaled, _ = prepare(data, protocol="own")
    torch.testing.assert_close(scaled.x.to_dense(), torch.tensor(SCALED))
    assert scaled.x.to_dense()[:, 1:3].equal(X[:, 1:3])
    assert (scaled.x.is_sparse, data.x.to_dense().equal(X)) == (sparse, True)
    assert scaled.notes[-1].endswith("training rows: x[0], x[3]")
    scaled.check_shapes()


def test_a_constant_column_becomes_zero():
    assert prepare(nodes(torch.full((4, 1), 1.6e9)), protocol="own")[0].x.tolist() == [[0]] * 4


def test_integer_codes_stay_and_integer_counts_do_not():
    codes, counts = (nodes(torch.tensor([[6], [8], [most], [1]])) for most in (118, 50_000))
    assert prepare(codes, protocol="own")[0].fingerprint == codes.fingerprint
    assert (counts.integer_fields, prepare(counts, protocol="own")[0].integer_fields) == (("x",), ())


@pytest.mark.parametrize("trained_with", [NAMES, None])
@pytest.mark.parametrize("asked_with", [NAMES, None])
def test_what_is_fitted_on_scaled_columns_scales_raw_ones(tmp_path, trained_with, asked_with):
    data, split = prepare(nodes(X, feature_names=trained_with), protocol="own")
    fit, raw = gbd.train("gcn", data, split, epochs=1), nodes(X, feature_names=asked_with)
    assert fit.predict(raw).equal(fit.predict(data))
    with pytest.raises(gbd.DataError, match="may be raw or scaled"):
        fit.predict(nodes(data.x))
    gbd.defenses.Prune().fit(data, split).save(tmp_path / "guard.gbd")
    assert gbd.defenses.load(tmp_path / "guard.gbd").filter(raw).x.equal(data.x)


def test_a_scaled_column_is_named_by_its_formula_and_found_in_any_place():
    data, split = prepare(nodes(X, feature_names=NAMES), protocol="own")
    assert data.feature_names == ("asinh((amount - 20) / 10)", "flag", "share", "asinh((rare - 0) / 400)")
    fit = gbd.train("gcn", data, split, epochs=1)
    assert fit.predict(nodes(X.flip(1), feature_names=NAMES[::-1])).equal(fit.predict(data))


class Capped(gbd.defenses.Defense):
    def inspect(self, state, data):
        return [
            gbd.defenses.Signal("large", data.x[:, 0], data.x[:, 0] > 5, cut=False, reset=([0], [asinh(1)]))
        ]


@pytest.mark.parametrize("names", [NAMES, None])
def test_a_filter_writes_into_raw_data_in_its_own_units(names):
    raw = nodes(X, feature_names=names)
    guard = Capped().fit(*prepare(raw, protocol="own"))
    assert guard.filter(raw.to_pyg()).x[:, 0].tolist() == pytest.approx([10, 20, 60, 30])


@pytest.mark.parametrize("telling", ["amount", "time"])
def test_a_victim_learns_from_amounts_and_timestamps(telling):
    y, noise = torch.arange(600) % 2, torch.randn(2, 600, generator=torch.Generator().manual_seed(0))
    amount = (5 + 2 * (noise[0] + 5 * y * (telling == "amount"))).exp()
    time = 1.6e9 + 1e6 * (noise[1] + 5 * y * (telling == "time"))
    data, split = prepare(gbd.NodeGraph.from_edges([[0], [2]], x=torch.stack([amount, time], 1), y=y))
    predicted = gbd.train("gcn", data, split, epochs=60).predict(data, split.test).argmax(1)
    assert (predicted == y[split.test]).float().mean() > 0.9
