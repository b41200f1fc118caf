"""A cleaned copy is the user's own files, less the changes."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gbd
from gbd.data.cleaning import Cleaning
from gbd.io.copies import write_cleaned
from tests.data.helpers import TU, assert_same, npz, planetoid, zipped
from tests.strategies import graph_sets

NODES = """Accounts, as of May

ID,Label,split,amount,customer_no,town
a,ok,train,1234567.89,450049994575,"Bonn, DE"
b,fraud,train,12.50,791285419159,"two
lines"

c, "ok" ,val,8e1,993915299661,=1+1
d,fraud,test,3.5,123456789012,Köln"""
EDGES = "source,target,paid\nc,a,24.65\nb,a,18.9\nd,c,7.5\nc,a,900\na,b,1.00\n"


def cleaning_of(data, *, removed=(), unlabelled=(), cut=(), cells=()):
    cleaning, x = Cleaning.none(data), data.x.to_dense().clone()
    cleaning.removed[list(removed)], cleaning.unlabelled[list(unlabelled)] = True, True
    for pair in cut:
        cleaning.cut[torch.isin(data.edge_index, torch.tensor(pair)).all(0)] = True
    for row, column, value in cells:
        x[row, column] = value
    return replace(cleaning, x=x.to_sparse() if data.x.is_sparse else x) if cells else cleaning


def copy_of(source, out, **changes):
    cleaning = cleaning_of(gbd.load(source, repeats="first"), **changes)
    write_cleaned(cleaning, out)
    return out


def texts(folder):
    return {file.name: file.read_bytes().decode() for file in folder.glob("[!.]*")}


def test_without_changes_every_byte_stays(folder, tmp_path):
    files = {"nodes.csv": NODES, "edges.csv": EDGES}
    assert texts(copy_of(folder(files), tmp_path / "out")) == files


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_only_the_changed_cells_and_rows_of_a_csv_differ(folder, tmp_path, line_end, start):
    def saved(nodes, edges):
        return {
            "Nodes.CSV": start + nodes.replace("\n", line_end),
            "edges.csv": edges.replace("\n", line_end),
        }

    changes = {"unlabelled": [1, 3], "cut": [(0, 1)], "cells": [(2, 0, 0.25), (3, 0, 7)]}
    expected = NODES.replace("b,fraud,train", "b,,").replace("8e1", "0.25").replace("fraud,test,3.5", ",,7")
    out = copy_of(folder(saved(NODES, EDGES)), tmp_path / "out", **changes)
    assert texts(out) == saved(expected, "source,target,paid\nc,a,24.65\nd,c,7.5\nc,a,900\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [("a;x;1,5\nb;y;2\n", "a;x;1,5\nb;y;1,1250\n"), ("a;x;1\nb;y;2.5\n", "a;x;1\nb;y;1.1250\n")],
)
def test_a_new_value_has_the_files_decimal_mark(folder, tmp_path, before, after):
    source = folder({"nodes.csv": f"id;label;v\n{before}", "edges.csv": "source;target\na;b\n"})
    assert (
        texts(copy_of(source, tmp_path / "out", cells=[(1, 0, 1.125)]))["nodes.csv"] == f"id;label;v\n{after}"
    )


def test_a_graph_goes_from_all_tables_in_whatever_order_they_list_it(folder, tmp_path):
    files = {
        "graphs.csv": "graph,label,mass\ng,yes,0.123456789012\nh,no,2\ni,no,3\n",
        "nodes.csv": "graph,id,label\ni,1,C\nh,1,Br\ng,1,C\nh,2,C\ng,2,O\ni,2,N\ni,3,C\n",
        "edges.csv": "graph,source,target\nh,2,1\ni,3,1\ng,2,1\ni,2,1\ni,1,3\n",
    }
    assert texts(copy_of(folder(files), tmp_path / "out", removed=[1], cut=[(4, 6)])) == {
        "graphs.csv": "graph,label,mass\ng,yes,0.123456789012\ni,no,3\n",
        "nodes.csv": "graph,id,label\ni,1,C\ng,1,C\ng,2,O\ni,2,N\ni,3,C\n",
        "edges.csv": "graph,source,target\ng,2,1\ni,2,1\n",
    }


@pytest.mark.parametrize("first", [0, 1])
def test_tu_files_keep_their_values_their_direction_and_their_numbering(folder, tmp_path, first):
    def files(pairs, graphs, labels, attributes, bonds):
        return {
            "T_A.txt": "".join(f"{u + first}, {v + first}\r\n" for u, v in pairs),
            "T_graph_indicator.txt": "".join(f"{graph + first}\n" for graph in graphs),
            **{"T_graph_labels.txt": labels, "T_node_attributes.txt": attributes, "T_edge_labels.txt": bonds},
        }

    pairs, rows = [(1, 0), (3, 2), (5, 4), (5, 4)], "0.123456789012\n2\n3\n4\n5.0\n450049994575\n"
    source = folder(
        {**files(pairs, [0, 0, 1, 1, 2, 2], "1\n-1\n-1\n", rows, "7\n8\n9\n9\n"), "notes.txt": ""}
    )
    notes = write_cleaned(cleaning_of(gbd.load(source), removed=[1]), tmp_path / "out")
    assert texts(tmp_path / "out") == files(
        [(1, 0), (3, 2), (3, 2)], [0, 0, 1, 1], "1\n-1\n", rows.replace("3\n4\n", ""), "7\n9\n9\n"
    )
    assert notes == ["It leaves out what gbd does not read: notes.txt."]


def assert_arrays(path, expected):
    found = np.load(path)
    assert list(found) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, key, strict=True)


@pytest.mark.parametrize(
    ("labels", "blank"),
    [(np.int8([0, 1, 1]), -1), (np.array(["a", "b", "b"]), ""), (np.array([0.0, 1, 1]), -1)],
)
def test_an_npz_keeps_its_types_and_further_arrays(tmp_path, labels, blank):
    arrays = {
        "X": np.array([[450049994575, 0.1], [2, 0.2], [3, 0.3]]),
        "edge_index": np.int16([[1, 0], [2, 1], [2, 1], [0, 2]]),
        "y": labels,
        "edge_time": np.array([1651132778, 2, 3, 4]),
        "train_mask": np.uint8([1, 1, 0]),
        "made_by": np.array("me"),
    }
    np.savez_compressed(tmp_path / "in.npz", **arrays)
    copy_of(tmp_path / "in.npz", tmp_path / "out.npz", unlabelled=[1], cut=[(1, 2)], cells=[(1, 0, 0.5)])
    expected = {key: array.copy() for key, array in arrays.items()}
    expected["X"][1, 0], expected["y"][1], expected["train_mask"][1] = 0.5, blank, 0
    expected |= {key: arrays[key][[0, 3]] for key in ("edge_index", "edge_time")}
    assert_arrays(tmp_path / "out.npz", expected)


def test_an_array_too_narrow_for_a_change_is_widened(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.uint8([[1], [2], [3]]), y=np.uint8([0, 1, 255]), edge_index=[[0], [1]])
    out = np.load(copy_of(tmp_path / "in.npz", tmp_path / "out.npz", unlabelled=[0], cells=[(0, 0, 1.5)]))
    assert (out["y"].tolist(), out["x"].tolist()) == ([-1, 1, 255], [[1.5], [2], [3]])


def test_pickled_rows_are_never_left_out_of_step(tmp_path):
    arrays = {"edge_index": [[0], [1]], "ptr": [0, 2, 3, 5], "y": [0, 1, 0]}
    np.savez(tmp_path / "in.npz", **arrays, about=np.array({"a": 1}))
    assert np.load(copy_of(tmp_path / "in.npz", tmp_path / "a.npz", removed=[1]), allow_pickle=True)["about"]
    np.savez(tmp_path / "in.npz", **arrays, smiles=np.array(["CC", None, "CO"]))
    with pytest.raises(gbd.DataError, match="'smiles', which holds pickled"):
        copy_of(tmp_path / "in.npz", tmp_path / "b.npz", removed=[1])


@given(graph_sets(), st.sampled_from(["a.npz", "b", "c.zip"]), st.booleans(), st.data())
def test_the_copy_of_any_saved_set_loads_as_the_cleaned_data(tmp_path, graphs, name, sparse, draws):
    looped = gbd.GraphSet.from_edges(
        [[0], [0]], [0, 1], x=graphs.x[:1], y=[0], class_names=graphs.class_names
    )
    graphs = gbd.GraphSet.concat([looped, graphs.replace(edge_attr=None)])
    ids = [f"={at}" for at in range(len(graphs))]
    gbd.save(graphs.replace(ids=ids, x=graphs.x.to_sparse() if sparse else graphs.x), tmp_path / name)
    removed = draws.draw(st.sets(st.integers(1, len(graphs) - 1)))
    cleaning = cleaning_of(gbd.load(tmp_path / name), removed=removed)
    write_cleaned(cleaning, tmp_path / f"out-{name}")
    assert_same(gbd.load(tmp_path / f"out-{name}"), cleaning.applied())
    assert list(cleaning.applied().ids) == [each for at, each in enumerate(ids) if at not in removed]


@pytest.mark.parametrize("name", ["a.npz", "b", "c.zip"])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_copy_of_a_saved_graph_keeps_its_extras(load, tmp_path, name, sparse):
    data = load(planetoid()).replace(node_attrs={"age": torch.arange(5)})
    gbd.save(data.replace(x=data.x.to_sparse()) if sparse else data, tmp_path / name)
    cleaning = cleaning_of(gbd.load(tmp_path / name), unlabelled=[0], cut=[(0, 1)], cells=[(0, 1, 0.75)])
    write_cleaned(cleaning, tmp_path / f"out-{name}")
    assert_same(again := gbd.load(tmp_path / f"out-{name}"), cleaning.applied())
    assert (again.y[0], again.x[0, 1], again.node_attrs["age"][4]) == (-1, 0.75, 4)


def test_a_zip_or_a_folder_holds_the_files_as_they_were(folder, tmp_path):
    files = {"nodes.csv": NODES, "edges.csv": EDGES}
    assert texts(copy_of(folder({"in.zip": zipped(files)}) / "in.zip", tmp_path / "out")) == files
    with zipfile.ZipFile(copy_of(folder(files), tmp_path / "out.zip")) as packed:
        assert packed.read("out/nodes.csv").decode() == NODES
    source = folder({"g.npz": npz(edge_index=[[0], [1]], y=[0, 1])}) / "g.npz"
    assert np.load(copy_of(source, tmp_path / "held") / "g.npz")["edge_index"].tolist() == [[0], [1]]


def test_a_publishers_layout_is_converted_and_says_so(load, tmp_path):
    cleaning = cleaning_of(load(planetoid()), unlabelled=[0])
    (note,) = write_cleaned(cleaning, tmp_path / "out")
    assert "conversion" in note
    assert_same(gbd.load(tmp_path / "out"), cleaning.applied())


def test_files_that_change_during_the_audit_give_no_copy(folder, tmp_path):
    source = folder({"nodes.csv": NODES, "edges.csv": EDGES})
    cleaning = cleaning_of(gbd.load(source, repeats="first"), unlabelled=[0])
    (source / "edges.csv").write_text(EDGES + "a,d,1\n")
    with pytest.raises(gbd.DataError, match="has it just changed"):
        write_cleaned(cleaning, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_row_numbers_in_an_npz_are_renumbered_or_refused(tmp_path):
    arrays = {"edge_index": [[0], [1]], "ptr": [0, 2, 3, 5, 6], "y": [0, 1, 0, 1]}
    np.savez(tmp_path / "in.npz", **arrays, train_idx=np.int32([3, 1, 0]))
    assert np.load(copy_of(tmp_path / "in.npz", tmp_path / "a.npz", removed=[1]))["train_idx"].tolist() == [
        2,
        0,
    ]
    np.savez(tmp_path / "in.npz", **arrays, edge_ptr=[0, 1, 1, 1, 1])
    with pytest.raises(gbd.DataError, match="'edge_ptr' may hold row numbers"):
        copy_of(tmp_path / "in.npz", tmp_path / "b.npz", removed=[1])


def test_tu_labels_stay_words(folder, tmp_path):
    source = folder(TU, {"T_graph_labels.txt": "very toxic\r\nsafe\r\ninert\r\n"})
    assert (
        texts(copy_of(source, tmp_path / "out", removed=[1]))["T_graph_labels.txt"]
        == "very toxic\r\ninert\r\n"
    )
