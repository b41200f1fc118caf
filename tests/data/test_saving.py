import csv
import zipfile

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gbd
from gbd import DataError, GraphSet, NodeGraph, SettingError, archive
from tests.data.helpers import CSV, CSV_SET, EDGES, FEATURES, TU, assert_same, edges_of, plain_npz, planetoid
from tests.data.test_tu import RICH
from tests.strategies import graph_sets, node_graphs

TARGETS = [("out.npz", "npz"), ("out", "csv"), ("out.zip", "csv")]
SET_TARGETS = [*TARGETS, ("out", "tu"), ("out.zip", "tu")]
TEXT = st.text("=+-@'\",;\t\r\n 01aAé", max_size=4)
WITH_EDGE_DATA = {**RICH, "T_edge_labels.txt": "1\n1\n3\n3\n1\n2\n", "T_edge_attributes.txt": "0.1\n" * 6}


def saved(data, path, format=None):
    gbd.save(data, path, format)
    return gbd.load(path)


@given(graph_sets(), st.sampled_from(SET_TARGETS))
def test_any_set_comes_back(tmp_path, graphs, target):
    graphs = graphs if graphs.num_edges else graphs.with_adjacency(*self_loop(graphs))
    assert_same(saved(graphs, tmp_path / target[0], target[1]), graphs)


def self_loop(data):
    return gbd.data.Adjacency.from_edges([[0], [0]], data.num_nodes), torch.tensor([-1])


@given(node_graphs(features=("continuous", "degree")), st.sampled_from(TARGETS), st.data())
def test_any_graph_comes_back_with_any_text(tmp_path, graph, target, draws):
    def texts(count, **rules):
        return draws.draw(st.lists(TEXT, min_size=count, max_size=count, **rules))

    graph = graph.replace(
        ids=texts(len(graph), unique=True),
        class_names=texts(graph.num_classes, unique=True),
        feature_names=texts(graph.num_features),
        node_attrs={draws.draw(TEXT): tuple(texts(len(graph)))},
    )
    assert_same(saved(graph, tmp_path / target[0], target[1]), graph)


@pytest.mark.parametrize(("name", "format"), SET_TARGETS)
@pytest.mark.parametrize(
    ("files", "features"), [(TU, None), (WITH_EDGE_DATA, None), (RICH, "both"), (CSV_SET, None)]
)
def test_load_save_load_is_the_identity(load, tmp_path, files, features, name, format):
    data = load(files, features=features)
    assert_same(saved(data, tmp_path / name, format), data)


@pytest.mark.parametrize(("name", "format"), TARGETS)
def test_sparse_features_splits_and_networkx_names_come_back(load, tmp_path, name, format):
    data = load(planetoid())
    for graph in (
        data.replace(x=data.x.to_sparse()),
        NodeGraph.from_networkx(nx.grid_2d_graph(2, 2), [0, 1, 0, 1]),
    ):
        again = saved(graph, tmp_path / name, format)
        assert_same(again, graph)
        assert nx.utils.graphs_equal(again.to_networkx(), graph.to_networkx())


@pytest.mark.parametrize(("files", "format"), [(WITH_EDGE_DATA, "tu"), (CSV, "csv"), (CSV_SET, "csv")])
def test_a_format_needs_no_extras_for_its_own_data(load, tmp_path, files, format):
    data = load(files)
    gbd.save(data, tmp_path / "out", format)
    (tmp_path / "out" / "extras.gbd").unlink()
    assert_same(gbd.load(tmp_path / "out"), data)


def test_files_have_the_users_own_labels(load, tmp_path):
    gbd.save(load(TU), tmp_path / "out", "tu")
    gbd.save(load(TU), tmp_path / "out.npz")
    assert (tmp_path / "out" / "out_graph_labels.txt").read_text() == "1\n-1\n1\n"
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [1, -1, 1]


def test_formulas_stay_text(tmp_path):
    ids = ["=1+1", "'=1+1", "@SUM(A1)", "-2+3", "-2"]
    fields = {"ids": ids, "class_names": ["+a", "b"], "feature_names": ["=x", "y"]}
    graph = NodeGraph.from_edges(EDGES, x=-FEATURES, y=[0, 1, 0, 1, 0], **fields)
    gbd.save(graph, tmp_path / "out")
    rows = list(csv.reader((tmp_path / "out" / "nodes.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["id", "'=1+1", "''=1+1", "'@SUM(A1)", "'-2+3", "-2"]
    assert (rows[0][2], rows[1][1]) == ("'=x", "'+a")
    assert archive.load_state(tmp_path / "out" / "extras.gbd", "data extras")["fields"] == {}
    assert_same(gbd.load(tmp_path / "out"), graph)


def test_edited_files_win_over_the_extras(load, tmp_path):
    gbd.save(load(CSV_SET), tmp_path / "out", "tu")
    (tmp_path / "out" / "out_A.txt").write_text("1,2\n")
    data = gbd.load(tmp_path / "out")
    assert (edges_of(data), data.ids) == ([(0, 1)], None)
    assert "edited after gbd saved it" in data.notes[-1]


def test_the_input_is_never_written_over(load, tmp_path):
    for name in ("own", "own.npz"):
        data = saved(load(TU), tmp_path / name).select([0, 1])
        (link := tmp_path / f"link-{name}").symlink_to(tmp_path / name)
        for path in (tmp_path / name, link):
            with pytest.raises(DataError, match="never writes over its input"):
                gbd.save(data, path)
        assert len(gbd.load(tmp_path / name)) == 3


def test_only_what_gbd_saved_is_replaced(load, folder, tmp_path):
    data = load(TU)
    gbd.save(load(RICH), tmp_path / "out", "tu")
    assert_same(saved(data, tmp_path / "out", "tu"), data)
    (tmp_path / "out" / "thesis.tex").write_text("mine")
    archive.save_state(tmp_path / "attack.npz", {}, "backdoor")
    for path in (
        tmp_path / "out",
        folder(CSV),
        folder({"g.npz": plain_npz()}) / "g.npz",
        tmp_path / "attack.npz",
    ):
        with pytest.raises(DataError, match="it exists"):
            gbd.save(data, path)


@pytest.mark.parametrize(("name", "format"), SET_TARGETS)
def test_a_failed_save_leaves_the_old_data(load, tmp_path, monkeypatch, name, format):
    old, new, home = load(TU), load(RICH), tmp_path / "home"
    gbd.save(old, home / name, format)

    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "_writecheck", full_disk)
        with pytest.raises(DataError, match="No space left"):
            gbd.save(new, home / name, format)
    assert [path.name for path in home.iterdir()] == [name]
    assert_same(gbd.load(home / name), old)


def test_what_cannot_be_saved_is_named(load, tmp_path):
    with pytest.raises(DataError, match="the TU format holds sets of graphs"):
        gbd.save(load(CSV), tmp_path / "out", "tu")
    with pytest.raises(DataError, match=r"has no row in nodes.csv.*save it as .npz"):
        gbd.save(GraphSet.from_edges([[0], [1]], [0, 2, 2], y=[0, 1]), tmp_path / "out")
    with pytest.raises(SettingError, match="format must be one of"):
        gbd.save(load(CSV), tmp_path / "out", "xlsx")
    assert not (tmp_path / "out").exists()


def test_a_path_that_looks_like_one_file_is_refused(load, tmp_path):
    with pytest.raises(SettingError, match="name a folder"):
        gbd.save(load(CSV), tmp_path / "cleaned.csv")
    assert not (tmp_path / "cleaned.csv").exists()


def test_a_saved_csv_loads_without_a_note(load, tmp_path):
    gbd.save(load(CSV), tmp_path / "out")
    assert gbd.load(tmp_path / "out").notes == ()


@pytest.mark.parametrize("value", [-0.0, 127.0, 128.0, -129.0, 0.5])
def test_nearly_whole_features_keep_their_bits(tmp_path, value):
    data = NodeGraph.from_edges([[0], [1]], x=[[1.0], [value]], y=[0, 1])
    gbd.save(data, tmp_path / "out")
    (tmp_path / "out" / "extras.gbd").unlink()
    assert gbd.load(tmp_path / "out").x.numpy().tobytes() == data.x.numpy().tobytes()
