"""Small files that ask for far more than they hold."""

import gzip
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.data.helpers import TU, amazon, arxiv, npy, plain_npz, planetoid, zipped

# All files are loaded in one process that may grow by only so many bytes.
CAPPED = """
import json, resource, sys
import gbd.data
def size():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
start = size()
resource.setrlimit(resource.RLIMIT_AS, (start + int(sys.argv[1]),) * 2)
gbd.load(sys.argv[2])
assert size() - start < 500_000_000, "a tiny file took most of the addresses"
for path in sys.argv[3:]:
    try:
        print(json.dumps(repr(gbd.load(path))))
    except gbd.DataError as error:
        print(json.dumps(str(error)))
"""


def claims_terabytes():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 1000)}
    )
    return zipped({"x.npy": header.getvalue(), "y.npy": npy([0, 1])})


def hostile_files():
    nested = b"".join([b"2\x86"] * 80)  # doubles a tuple 80 times
    graph = "ind.cora.graph"
    return [
        ({"T.zip": zipped({**TU, "T_node_labels.txt": bytes(17 << 20)})}, "the limit for its size"),
        ({"T.zip": zipped({**TU, "../outside.txt": "x"})}, "would unpack outside its folder"),
        ({"T.zip": zipped({**TU, "C:\\outside.txt": "x"})}, "would unpack outside its folder"),
        ({"T.zip": zipped({"T.zip": zipped(TU)})}, "expected TU or Planetoid files"),
        ({**TU, "T_node_labels.txt": "0\n2000000000\n" * 3}, "features=2"),
        ({**TU, "T_A.txt": "1, 2000000000\n"}, "unknown node 2000000000"),
        ({"g.npz": claims_terabytes()}, "its header claims 4,000,000,000,000 bytes"),
        ({"g.npz": plain_npz(x=None, y=[0, 1], ptr=[0, 5, 190_000_000])}, "ptr claims 190,000,000 nodes"),
        ({"g.npz": amazon(attr_shape=[5, 10**12])}, "features are more than the limit"),
        ({"g.npz": amazon(adj_shape=[10**12, 5])}, "which its indptr and indices do not fit"),
        ({**arxiv(), "raw/edge.csv.gz": gzip.compress(bytes(1 << 20)) * 5000}, "more than the limit"),
        ({**planetoid(), "ind.cora.test.index": "3\n2000000000\n"}, "has 2000000000, outside"),
        ({**planetoid(), graph: b"\x80\x02]r\xff\xff\xff\x7f."}, "expected a list of neighbours"),
        ({**planetoid(), graph: planetoid()[graph][:-1] + b"]r\xff\xff\xff\x7f."}, "expected a list of"),
        ({**planetoid(), graph: b"\x80\x02}K\x01" + nested + b"K\x01s."}, "neither a node id nor text"),
        ({**planetoid(), graph: pickle.dumps(dict.fromkeys(range(30_000), [0] * 30_000))}, "of its own"),
        ({**planetoid(), "ind.cora.ty": b"cnumpy\nndarray\n(L9999999999999\ntR."}, "expected an array"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    "room",
    [
        1_200_000_000,  # with a CPU build of torch, 2 GB in all
        1_600_000_000,  # enough for Arrow's allocator to reserve its 1 GB
    ],
)
def test_each_is_handled_or_refused_under_a_memory_cap(folder, tmp_path, room):
    files, expected = zip(*hostile_files(), strict=True)
    command = [sys.executable, "-c", CAPPED, str(room), *(str(folder(each)) for each in (TU, *files))]
    output = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    for line, message in zip(output.splitlines(), expected, strict=True):
        assert message in json.loads(line)
    assert not list(tmp_path.rglob("outside.txt"))
