"""No damage to a file may crash a reader, and no way of writing a table may change what it says."""

import csv
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbd import DataError
from gbd.data import Graphs
from tests.data import helpers
from tests.data.helpers import CSV, CSV_SET, edges_of
from tests.data.test_saving import WITH_EDGE_DATA

TOKENS = st.sampled_from([*(bytes([byte]) for byte in b",;\t\r\n \"'.-e019\0\xff"), b"nan", b"9" * 20, b"id"])
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 4), TOKENS | st.binary(max_size=3)), min_size=1, max_size=3
)
WORDS = st.text("abNA01.,;\"'\t\n é", min_size=1, max_size=5).filter(lambda text: text == text.strip())
SAMPLES = {
    "tu": WITH_EDGE_DATA,
    "csv": CSV,
    "csv set": CSV_SET,
    "planetoid": helpers.planetoid(),
    "flickr": helpers.flickr(),
    "arxiv": helpers.arxiv(),
    "zip": {"T.zip": helpers.zipped(helpers.TU)},
    "npz": {"g.npz": helpers.plain_npz(train_mask=helpers.LABELS, ids=list("abcde"))},
    "amazon": {"g.npz": helpers.amazon()},
}


def damaged(content, edits):
    content = content.encode() if isinstance(content, str) else content
    for place, removed, inserted in edits:
        at = place % (len(content) + 1)
        content = content[:at] + inserted + content[at + removed :]
    return content


def check_loads_or_is_refused(load, files):
    try:
        data = load(files)
    except DataError as error:
        message = str(error)
    else:
        assert Graphs.from_state(data.to_state()).fingerprint == data.fingerprint
        return
    assert message.isprintable()


@pytest.mark.parametrize("sample", SAMPLES)
@given(edits=EDITS, draws=st.data())
def test_damaged_files(load, sample, edits, draws):
    files = SAMPLES[sample]
    name = draws.draw(st.sampled_from(sorted(files)))
    check_loads_or_is_refused(load, {**files, name: damaged(files[name], edits)})


@pytest.mark.parametrize("sample", ["npz", "amazon"])
@given(edits=EDITS, draws=st.data())
def test_odd_arrays_in_a_sound_zip(load, sample, edits, draws):
    with zipfile.ZipFile(io.BytesIO(SAMPLES[sample]["g.npz"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = draws.draw(st.sampled_from([*members, "ptr.npy", "batch.npy", "class_names.npy", "edge_attr.npy"]))
    shape = draws.draw(st.lists(st.sampled_from([0, 1, 2, 3, 5]), max_size=3))
    dtype = draws.draw(st.sampled_from(["?", "i1", "u8", "f2", "g", "c8", "U2", "S2", "M8[s]", "i4,i4"]))
    odd = helpers.npy(np.ones(shape, int).astype(dtype))
    for content in (odd, damaged(members.get(name, odd), edits)):
        check_loads_or_is_refused(load, {"g.npz": helpers.zipped({**members, name: content})})


@given(
    st.lists(WORDS, min_size=2, max_size=6, unique=True),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(".,"),
    st.data(),
)
def test_a_table_says_the_same_in_any_dialect(load, ids, delimiter, quoting, mark, draws):
    number = st.floats(allow_nan=False, allow_infinity=False, width=32) | st.integers(1, 9999).map(
        lambda n: n / 1000
    )
    values = [0.5, *draws.draw(st.lists(number, min_size=len(ids) - 1, max_size=len(ids) - 1))]
    node = st.integers(0, len(ids) - 1)
    pairs = draws.draw(st.lists(st.tuples(node, node), max_size=6))

    def table(rows):
        order, text = draws.draw(st.permutations(range(len(rows[0])))), io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(
            [row[at] for at in order] for row in rows
        )
        return text.getvalue() + draws.draw(st.sampled_from(["", "\n", " \n", delimiter]))

    nodes = [(name, at % 2, repr(values[at]).replace(".", mark)) for at, name in enumerate(ids)]
    edges = [(ids[u], ids[v]) for u, v in pairs]
    data = load(
        {
            "nodes.csv": table([("id", "label", "v"), *nodes]),
            "edges.csv": table([("source", "target"), *edges]),
        }
    )
    assert (data.ids, data.x.flatten().tolist()) == (tuple(ids), np.float32(values).tolist())
    assert edges_of(data) == sorted({(min(pair), max(pair)) for pair in pairs})
