import gzip
import pickle
from collections import defaultdict

import numpy as np
import pytest

import gbd
from gbd import DataError
from gbd.io.formats import inert_pickle
from tests.data import helpers
from tests.data.helpers import EDGES, FEATURES, LABELS, amazon, arxiv, edges_of, flickr, plain_npz, planetoid

MASKS = {
    f"{part}_mask": np.isin(range(5), ids)
    for part, ids in {"train": [0, 1], "val": [2], "test": [3, 4]}.items()
}


@pytest.mark.parametrize(
    "files",
    [
        planetoid(),
        planetoid(protocol=4),
        flickr(),
        arxiv(),
        {"arxiv.zip": helpers.zipped(arxiv(), "arxiv/")},
        {"g.npz": plain_npz(**MASKS)},
        {"g.npz": plain_npz(**{key: mask.astype(int) for key, mask in MASKS.items()}, edge_index=EDGES.T)},
        {
            "g.npz": plain_npz(
                **MASKS, x=np.asfortranarray(FEATURES, ">f8"), y=LABELS[:, None].astype(np.uint8)
            )
        },
    ],
)
def test_each_format_gives_the_same_graph(load, files):
    data = load(files)
    assert (data.x.tolist(), data.y.tolist()) == (FEATURES.tolist(), LABELS.tolist())
    assert edges_of(data) == [(0, 1), (1, 2), (3, 4)]
    assert [ids.tolist() for ids in data.split.to_state().values()] == [[0, 1], [2], [3, 4]]


def test_amazon_features_say_whether_a_word_occurs(load):
    data = load({"photo.npz": amazon()})
    assert (data.x.tolist(), data.y.tolist()) == ((FEATURES > 0).tolist(), LABELS.tolist())
    assert edges_of(data) == [(0, 1), (1, 2), (3, 4)]


def test_a_matrix_too_large_to_be_dense_stays_sparse(load, monkeypatch):
    monkeypatch.setattr("gbd.data.features.MAX_DENSE_CELLS", 9)
    x = load({"physics.npz": amazon()}).x
    assert (x.is_sparse, x.to_dense().tolist()) == (True, (FEATURES > 0).tolist())


def test_test_nodes_in_no_file_get_zeros(load):
    graph = pickle.dumps({node: [] for node in range(6)})
    data = load(planetoid(), {"ind.cora.test.index": "5\n3\n", "ind.cora.graph": graph})
    assert (data.x[3:].tolist(), data.y[3:].tolist()) == ([[6, 7], [0, 0], [8, 9]], [0, 0, 1])


def test_npz_labels_ids_and_further_arrays(load):
    arrays = {"y": np.array(["b", "a", "", "b", "a"]), "ids": np.arange(10, 15), "year": np.arange(5)}
    data = load({"g.npz": plain_npz(**arrays)})
    assert (data.y.tolist(), data.class_names, data.ids[0]) == ([1, 0, -1, 1, 0], ("a", "b"), "10")
    assert data.node_attrs["year"].tolist() == [0, 1, 2, 3, 4]
    assert load({"g.npz": plain_npz(y=np.array([2_000_000_000, 1, -1, 1, 1]))}).y.tolist() == [1, 0, -1, 0, 0]


def test_an_npz_with_a_batch_is_a_set(load):
    assert load({"g.npz": plain_npz(y=[0, 1], batch=[0, 0, 0, 1, 1])}).node_offsets.tolist() == [0, 3, 5]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_torch_file_is_not_opened(folder):
    with pytest.raises(DataError, match=r"a pickle could run code.*from_pyg and gbd.save"):
        gbd.load(folder({"data.pt": b""}) / "data.pt")


def test_the_published_lists_of_neighbours_do_without_the_slow_unpickler(tmp_path, monkeypatch):
    lists = defaultdict(list, {node: [node * 300] * (node % 3) for node in range(1200)})
    (path := tmp_path / "graph").write_bytes(pickle.dumps(lists, 2))
    monkeypatch.delattr(inert_pickle, "_Unpickler")
    assert inert_pickle.unpickle(path) == lists


def test_pickles_never_run_code(load, tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(DataError, match=r"ind.cora.tx: refused: the pickle names the global '_?io.open'"):
        load(planetoid(), {"ind.cora.tx": pickle.dumps(Touch(marker))})
    with pytest.raises(DataError, match="'y' holds pickled Python objects"):
        load({"g.npz": plain_npz(y=np.array([Touch(marker)]))})
    assert not marker.exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"g.npz": plain_npz(y=None)}, "g.npz: it has no array 'y'"),
        ({"g.npz": plain_npz(y=np.array(1))}, "x has the shape"),
        ({"g.npz": plain_npz(y=LABELS[:4])}, r"x has the shape \[5, 2\], but y has 4 nodes"),
        ({"g.npz": plain_npz(x=FEATURES * np.nan)}, "x has NaN in row 0"),
        ({"g.npz": plain_npz(edge_index=EDGES + 1)}, "edge_index has 5, outside 0 to 4"),
        ({"g.npz": plain_npz(y=LABELS / 3)}, "regression data is not supported"),
        ({"g.npz": plain_npz(y=np.eye(5))}, "multi-label data is not supported"),
        (
            {"g.npz": plain_npz(y=np.eye(5, 1), class_names=["a", "b"], x=np.ones((5, 1, 1)))},
            "x must have shape",
        ),
        ({"g.npz": plain_npz(ids=list("abcda"))}, "repeated id 'a'"),
        ({"g.npz": plain_npz(train_mask=[0, 1, 1])}, "train_mask must be true or false"),
        ({"g.npz": plain_npz(train_mask=LABELS, test_mask=LABELS)}, "more than once, in train and test"),
        ({"g.npz": plain_npz()[:-30]}, "cut off"),
        ({"g.npz": b"<html>Quota exceeded</html>"}, "HTML page"),
        ({"g.npz": amazon(attr_indices=np.arange(9))}, "attr indices has 8, outside"),
        ({**planetoid(), "ind.cora.allx": planetoid()["ind.cora.allx"][:-9]}, "allx: not a complete pickle"),
        (
            {**planetoid(), "ind.cora.ty": planetoid()["ind.cora.ally"]},
            "it has 2 rows, but ind.cora.ty has 3",
        ),
        ({**planetoid(), "ind.cora.ty": pickle.dumps(np.array([[None]]))}, "expected an array of numbers"),
        ({**planetoid(), "ind.cora.test.index": "4\n4\n"}, "4 more than once"),
        ({**planetoid(), "ind.cora.graph": None}, "ind.cora.graph: the file is missing"),
        ({**flickr(), "class_map.json": '{"0": 1}'}, "class_map.json: it has no entry '1'"),
        (
            {**flickr(), "class_map.json": flickr()["class_map.json"].replace(b": 1", b': "n/a"')},
            "class_map.json must hold numbers",
        ),
        ({**flickr(), "role.json": '{"tr": [0'}, "role.json: not a complete JSON"),
        ({**flickr(), "feats.npy": flickr()["feats.npy"][:-8]}, "feats.npy: not a complete NumPy array"),
        ({**arxiv(), "raw/edge.csv.gz": arxiv()["raw/edge.csv.gz"][:-8]}, "edge.csv.gz: not a complete gzip"),
        ({**arxiv(), "raw/edge.csv.gz": gzip.compress(b"0,1\n")}, "expected one graph of 1 edges"),
        ({"notes.md": "nothing"}, "found no single data set here"),
    ],
)
def test_faults_are_named(load, files, message):
    with pytest.raises(DataError, match=message):
        load(files)
