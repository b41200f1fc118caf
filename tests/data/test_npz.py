"""The names and layouts that arrays have in other people's .npz files."""

import numpy as np
import pytest
import torch

import gbd
from gbd import DataError, SettingError
from gbd.io.copies import write_cleaned
from tests.data.helpers import assert_same, edges_of
from tests.data.test_copies import assert_arrays, cleaning_of

X = np.arange(12.0).reshape(6, 2)
Y = np.array([0, 1, 0, 1, 0, 1])
PAIRS = np.array([[1, 0], [1, 2], [1, 2], [4, 3]])
PLAIN = {"x": X, "y": Y, "edge_index": PAIRS.T}
IDS = {
    "train": np.array([[0, 1, 2], [3, 4, 5]]),
    "val": np.array([[3], [0]]),
    "test": np.array([[4, 5], [1, 2]]),
}
MASKS = {part: np.array([np.isin(range(6), row) for row in ids]) for part, ids in IDS.items()}


@pytest.fixture
def read(tmp_path):
    def read(arrays, **options):
        np.savez(tmp_path / "in.npz", **arrays)
        return gbd.load(tmp_path / "in.npz", **options)

    return read


def parts(data):
    return [ids.tolist() for ids in data.split.to_state().values()]


def roles(data):
    return {column.name: column.role for column in data.columns}


@pytest.mark.parametrize(
    "names",
    [("features", "labels", "edge_list"), ("node_features", "node_labels", "edges"), ("Feat", "Y", "Edges")],
)
def test_usual_spellings_need_no_option(read, names):
    data = read({**dict(zip(names, (X, Y, PAIRS), strict=True)), "year": Y})
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    assert edges_of(data) == [(0, 1), (1, 2), (3, 4)]
    assert roles(data) == dict(
        zip((*names, "year"), ("feature", "label", "edge end", "attribute"), strict=True)
    )


def test_pygs_name_wins_with_a_note(read):
    data = read({**PLAIN, "features": -X})
    assert (data.x.tolist(), roles(data)["features"]) == (X.tolist(), "attribute")
    assert "used the array 'x', and not 'features'" in data.notes[0]
    data = read({**PLAIN, "features": -X}, ignore_columns="x")
    assert (data.x.tolist(), roles(data)["x"]) == ((-X).tolist(), "ignored")


def test_a_matrix_under_another_name_is_pointed_out(read):
    assert any(
        "'emb' is kept as an attribute" in note for note in read({"emb": X, "y": Y, "edges": PAIRS}).notes
    )


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (
            {"feat": X, "features": X, "y": Y, "edges": PAIRS},
            {},
            "'feat', 'features' could be x.*--ignore-columns",
        ),
        ({"label": Y, "labels": Y, "edges": PAIRS}, {}, "'label', 'labels' could be y.*--label-column"),
        ({"fraud": Y, "edges": PAIRS}, {}, "only 'fraud', 'edges'.*--label-column"),
        (PLAIN, {"label_column": "z"}, "names 'z', but the arrays are 'x', 'y', 'edge_index'"),
        (PLAIN, {"ignore_columns": "z"}, "--ignore-columns.*names 'z'"),
        ({**PLAIN, "y": X}, {}, "0 to 1, with label_column"),
        ({**PLAIN, "y": X}, {"label_column": 2}, "y has the columns 0 to 1"),
        ({**PLAIN, "train_masks": MASKS["train"]}, {"split_column": 2}, "the splits 0 to 1"),
        (PLAIN, {"split_column": 0}, "holds no split"),
        ({**PLAIN, "train_idx": [0, 6]}, {}, "train_idx has 6, outside 0 to 5"),
        ({**PLAIN, "train_mask": [True, False]}, {}, "true or false for each of the 6"),
        ({**PLAIN, "x": np.where(X == 3, np.nan, X)}, {}, "NaN in row 1, column 1.*--missing"),
    ],
)
def test_doubt_is_an_error_that_names_the_option(read, arrays, options, message):
    with pytest.raises(DataError, match=message):
        read(arrays, **options)


def test_an_option_for_tables_is_refused(read):
    with pytest.raises(SettingError, match="--id-column"):
        read(PLAIN, id_column="x")


@pytest.mark.parametrize(
    "splits",
    [
        {f"{part}_masks": mask for part, mask in MASKS.items()},
        {f"{part}_mask": mask.T.astype(np.uint8) for part, mask in MASKS.items()},
        {"idx_train": IDS["train"], "val_mask": MASKS["val"].T, "test_idx": IDS["test"]},
    ],
)
def test_the_first_of_several_splits_is_used_unless_another_is_chosen(read, splits):
    data = read(PLAIN | splits)
    assert parts(data) == [[0, 1, 2], [3], [4, 5]]
    assert any("2 splits: using the first" in note for note in data.notes)
    assert parts(read(PLAIN | splits, split_column=1)) == [[3, 4, 5], [0], [1, 2]]


def test_a_mask_may_hold_row_numbers(read):
    data = read({**PLAIN, "train_mask": [0, 1], "valid_mask": [5], "test_mask": [2, 4]})
    assert parts(data) == [[0, 1], [5], [2, 4]]


def test_labels_are_chosen_by_name_or_by_column(read):
    data = read({**PLAIN, "class_names": ["a", "b"], "fraud": 1 - Y}, label_column="fraud")
    assert (data.y.tolist(), data.class_names, roles(data)["y"]) == ((1 - Y).tolist(), ("0", "1"), "ignored")
    tasks = np.column_stack([Y, [1, 1, np.nan, 0, 0, 0]])
    assert read({**PLAIN, "y": tasks}, label_column=1).y.tolist() == [1, 1, -1, 0, 0, 0]


def test_labels_that_mean_unlabelled(read):
    arrays = {**PLAIN, "y": [0, 1, -100, 9, 0, 1]}
    assert read(arrays).y.tolist() == [0, 1, -1, 2, 0, 1]
    assert "took the label '-100' to mean unlabelled (1 of 6)" in read(arrays).notes
    data = read(arrays, unlabelled=9)
    assert (data.y.tolist(), data.class_names) == ([0, 1, -1, -1, 0, 1], ("0", "1"))
    named = read({**PLAIN, "y": [0, 1, -100, 2, 0, 1], "class_names": ["a", "?", "b"]}, unlabelled="?")
    assert (named.y.tolist(), named.class_names) == ([0, -1, -1, 1, 0, -1], ("a", "b"))


@pytest.mark.parametrize(("missing", "value"), [("zero", 0), ("median", 7)])
def test_missing_features_are_filled(read, tmp_path, missing, value):
    data = read({**PLAIN, "x": np.where(X == 3, np.nan, X)}, missing=missing)
    assert data.x[:, 1].tolist() == [1, value, 5, 7, 9, 11]
    write_cleaned(cleaning_of(data, cells=[(5, 1, 2)]), tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["x"][:, 1], [1, np.nan, 5, 7, 9, 2])


def test_in_a_saved_file_other_spellings_are_attributes(tmp_path):
    attributes = {name: torch.arange(6) for name in ("features", "labels", "train_idx", "edges")}
    data = gbd.NodeGraph.from_edges(PAIRS.T, y=Y, class_names=["-100", "7"], node_attrs=attributes)
    gbd.save(data, tmp_path / "own.npz")
    assert_same(again := gbd.load(tmp_path / "own.npz"), data)
    assert (again.feature_source, again.split, again.num_classes) == ("degree", None, 2)
    write_cleaned(cleaning := cleaning_of(again, unlabelled=[1]), tmp_path / "out.npz")
    assert_same(gbd.load(tmp_path / "out.npz"), cleaning.applied())


def test_a_copy_keeps_names_layouts_splits_tasks_and_repeats(read, tmp_path):
    tasks = np.column_stack([Y, [0, 1, -100, 0, 1, 1]])
    arrays = {"node_features": X, "node_labels": tasks, "edges": PAIRS}
    arrays |= {"train_masks": MASKS["train"], "val_mask": MASKS["val"].T, "idx_test": IDS["test"]}
    data = read(arrays, label_column=1, split_column=1)
    write_cleaned(
        cleaning_of(data, unlabelled=[0, 4], cut=[(3, 4)], cells=[(4, 1, 0.5)]), tmp_path / "out.npz"
    )
    expected = {key: array.copy() for key, array in arrays.items()}
    expected["node_features"][4, 1], expected["node_labels"][[0, 4], 1] = 0.5, -100
    expected["train_masks"][:, [0, 4]] = expected["val_mask"][[0, 4]] = False
    expected |= {"edges": PAIRS[:3], "idx_test": MASKS["test"] & (np.arange(6) != 4)}
    assert_arrays(tmp_path / "out.npz", expected)


def test_a_copy_of_a_set_loses_a_graph_from_every_split(read, tmp_path):
    masks = np.array([[1, 1, 0], [0, 1, 1]], bool)
    arrays = {
        "features": X,
        "labels": Y[:3],
        "ptr": np.array([0, 3, 5, 6]),
        "edges": PAIRS,
        "train_masks": masks,
    }
    write_cleaned(cleaning_of(read(arrays), removed=[1]), tmp_path / "out.npz")
    kept = {"features": X[[0, 1, 2, 5]], "labels": Y[[0, 2]], "ptr": np.array([0, 3, 4]), "edges": PAIRS[:3]}
    assert_arrays(tmp_path / "out.npz", {**kept, "train_masks": masks[:, [0, 2]]})


@pytest.mark.parametrize("name", ["actor", "chameleon_filtered", "minesweeper"])
def test_the_heterophilous_graphs_load_as_published(real_data, name):
    arrays = np.load(path := real_data / "heterophilous" / f"{name}.npz")
    data = gbd.load(path, split_column=3)
    assert np.array_equal(data.x.numpy(), arrays["node_features"])
    assert np.array_equal(data.y.numpy(), arrays["node_labels"])
    assert parts(data) == [np.flatnonzero(arrays[f"{part}_masks"][3]).tolist() for part in IDS]


def test_the_amazon_fraud_graph_loads(real_data):
    data = gbd.load(real_data / "amazon-fraud.npz")
    assert (data.num_nodes, data.num_features, data.num_classes) == (10_224, 25, 2)
