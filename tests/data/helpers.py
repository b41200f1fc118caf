"""Small files in each format, and a comparison that says which field differs."""

import gzip
import io
import json
import pickle
import zipfile
from collections import defaultdict

import numpy as np
import scipy.sparse

from gbd.archive import digest

TU = {
    "T_A.txt": "1, 2\n2, 1\n3, 4\n4, 3\n5, 6\n6, 5\n",
    "T_graph_indicator.txt": "1\n1\n2\n2\n3\n3\n",
    "T_graph_labels.txt": "1\n-1\n1\n",
}
CSV = {
    "nodes.csv": "id,label,age,score\nann,fraud,34,0.25\n007,ok,1200,-1.5\nZoë,ok,51,1234.5\nNA,,27,3.75\n",
    "edges.csv": "source,target,weight\nann,007,0.5\n007,Zoë,2\nNA,ann,1.5\n",
}
CSV_SET = {
    "nodes.csv": "graph,id,mass\nb,1,1.5\na,1,2.5\nb,2,3.5\na,2,4.5\na,3,5.5\n",
    "edges.csv": "graph,source,target\na,1,3\nb,2,1\n",
    "graphs.csv": "graph,label,split\na,toxic,train\nb,safe,test\n",
}
FEATURES = np.arange(10, dtype=np.float32).reshape(5, 2)
LABELS = np.array([0, 1, 1, 0, 1])
EDGES = np.array([[0, 1, 3], [1, 2, 4]])


def write(folder, files):
    """A value of None leaves the file out."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def zipped(files, prefix=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(prefix + name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(**arrays):
    return zipped({f"{name}.npy": npy(array) for name, array in arrays.items() if array is not None})


def plain_npz(**changes):
    return npz(**{"x": FEATURES, "edge_index": EDGES, "y": LABELS, **changes})


def planetoid(name="cora", protocol=2):
    """The test nodes are listed as 4, 3."""
    sparse, one_hot = scipy.sparse.csr_matrix(FEATURES), np.eye(2, dtype=np.int32)[LABELS]
    graph = defaultdict(list, {0: [1, 1], 1: [0, 2], 2: [1, 2], 3: [4], 4: [3]})
    parts = {"x": sparse[:2], "y": one_hot[:2], "allx": sparse[:3], "ally": one_hot[:3], "graph": graph}
    parts.update(tx=sparse[[4, 3]], ty=one_hot[[4, 3]])
    files = {f"ind.{name}.{part}": pickle.dumps(value, protocol) for part, value in parts.items()}
    return {**files, f"ind.{name}.test.index": b"4\n3\n"}


def _csr(matrix, prefix=""):
    matrix = scipy.sparse.csr_matrix(matrix)
    return {
        prefix + part: np.asarray(getattr(matrix, part)) for part in ("data", "indices", "indptr", "shape")
    }


def _adjacency():
    return scipy.sparse.coo_matrix((np.ones(3), EDGES), (5, 5))


def amazon(**changes):
    pickled = np.array([{"unused": 1}], object)
    return npz(
        **{
            **_csr(_adjacency(), "adj_"),
            **_csr(FEATURES, "attr_"),
            "labels": LABELS,
            "meta": pickled,
            **changes,
        }
    )


def flickr():
    return {
        "adj_full.npz": npz(**_csr(_adjacency() + _adjacency().T), format=np.array(b"csr")),
        "feats.npy": npy(FEATURES.astype(np.float64)),
        "class_map.json": json.dumps({str(node): int(LABELS[node]) for node in (4, 0, 1, 2, 3)}).encode(),
        "role.json": json.dumps({"tr": [0, 1], "va": [2], "te": [3, 4]}).encode(),
    }


def arxiv():
    tables = {
        "raw/edge": EDGES.T,
        "raw/node-feat": FEATURES,
        "raw/node-label": LABELS,
        "raw/node_year": np.arange(2010, 2015),
        "raw/num-node-list": [5],
        "raw/num-edge-list": [3],
        "split/time/train": [0, 1],
        "split/time/valid": [2],
        "split/time/test": [3, 4],
    }
    texts = {
        name: "".join(",".join(map(str, np.ravel(row))) + "\n" for row in rows)
        for name, rows in tables.items()
    }
    return {f"{name}.csv.gz": gzip.compress(text.encode(), mtime=0) for name, text in texts.items()}


def assert_same(left, right, *but):
    ours, theirs = left.content(), right.content()
    for key in ours.keys() - set(but):
        assert digest({key: ours[key]}) == digest({key: theirs[key]}), (key, ours[key], theirs[key])


def edges_of(data):
    return [(u, v) for u, v in data.edge_index.T.tolist() if u <= v]
