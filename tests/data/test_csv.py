import os
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbd
from gbd import DataError
from gbd.data import describe
from gbd.io.tables import sheet
from gbd.io.tables.ids import find
from tests.data.helpers import CSV, CSV_SET, assert_same, edges_of

NODES, EDGES = CSV["nodes.csv"], CSV["edges.csv"]


def by_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def quoted(separator):
    return by_line(lambda line: separator.join(f'"{value}"' for value in line.split(",")))


def with_scores(*scores, delimiter=";"):
    rows = [("id", "label", "score"), *zip(("ann", "007", "Zoë", "NA"), "abab", scores, strict=True)]
    return {"nodes.csv": "".join(delimiter.join(row) + "\n" for row in rows)}


def with_labels(*labels):
    rows = "".join(f"{at},{label}\n" for at, label in enumerate(labels))
    return {"nodes.csv": f"id,label\n{rows}", "edges.csv": "source,target\n0,1\n"}


def test_a_graph(load):
    data = load(CSV)
    assert (data.ids, data.class_names, data.y.tolist()) == (
        ("ann", "007", "Zoë", "NA"),
        ("fraud", "ok"),
        [0, 1, 1, -1],
    )
    assert (data.x[2].tolist(), data.feature_names) == ([51, 1234.5], ("age", "score"))
    assert edges_of(data) == [(0, 1), (0, 3), (1, 2)]
    assert data.edge_attr.flatten().tolist() == [0.5, 1.5, 0.5, 2, 2, 1.5]
    assert describe(data)["class_counts"] == {"fraud": 1, "ok": 2}


def test_a_set_of_graphs(load):
    data = load(CSV_SET)
    assert (data.ids, data.class_names, data.y.tolist()) == (("a", "b"), ("safe", "toxic"), [1, 0])
    assert (data.node_ids, data.x.flatten().tolist()) == (
        ("1", "2", "3", "1", "2"),
        [2.5, 4.5, 5.5, 1.5, 3.5],
    )
    assert (edges_of(data), data.split.train.tolist(), data.split.test.tolist()) == (
        [(0, 2), (3, 4)],
        [0],
        [1],
    )


def test_a_set_with_ids_across_graphs_and_node_labels(load):
    files = {"nodes.csv": "id,graph,label\np,a,N\nq,b,C\nr,a,C\n", "edges.csv": "source,target\np,r\n"}
    data = load(CSV_SET, {**files, "graphs.csv": "id,label\na,1\nb,0\n"})
    assert (edges_of(data), data.x.tolist()) == ([(0, 1)], [[0, 1], [1, 0], [1, 0]])


@pytest.mark.parametrize("files", [CSV, CSV_SET])
@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: quoted(",")(text).replace(".", ","),
        lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
        lambda text: text + "," * text.partition("\n")[0].count(",") + "\n",
        lambda text: text.replace(",", " , "),
        lambda text: 'The "final" export, 2 March\n\n' + text,
        lambda text: "sep=;\n" + text.replace(",", ";"),
        quoted(", "),
        by_line(lambda line: line + ","),
        lambda text: "".join(f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(text.splitlines())),
    ],
)
def test_other_ways_of_saving_give_the_same_data(load, files, restyle):
    assert_same(load({name: restyle(text) for name, text in files.items()}), load(files))


def test_letter_case_and_column_order(load):
    upper = load({name.upper(): header(str.upper)(text) for name, text in CSV.items()})
    assert_same(upper, load(CSV), "feature_names", "edge_feature_names")
    rotate = by_line(lambda line: ",".join([*line.split(",")[2:], *line.split(",")[:2]]))
    assert_same(load({name: rotate(text) for name, text in CSV.items()}), load(CSV))


def test_accents_may_be_composed_in_only_one_file(load):
    assert_same(load(CSV, {"edges.csv": unicodedata.normalize("NFD", EDGES)}), load(CSV))


def test_ids_are_text(load):
    ids = (
        "7",
        "007",
        "7.0",
        "NA",
        "nan",
        "1e3",
        "'=1",
        "True",
        "a, b",
        'say "hi"',
        "two\nlines",
        "9007199254740993",
    )
    cells = ['"{}"'.format(text.replace('"', '""')) for text in ids]
    nodes = "id,label\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells))
    data = load(
        {"nodes.csv": nodes, "edges.csv": "source,target\n" + "".join(f"{cell},7\n" for cell in cells)}
    )
    assert (data.ids, edges_of(data)) == (ids, [(0, at) for at in range(len(ids))])


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["10", "9", "", "09.5"] * 2, ("9", "09.5", "10")),
        (["NA", "EU", "None"], ("EU", "NA", "None")),
        (["-1", "1"], ("-1", "1")),
        (["é", "e\u0301", "a"], ("a", "é")),
        (["a", "A"], ("A", "a")),
    ],
)
def test_labels_are_text(load, labels, names):
    assert load(with_labels(*labels)).class_names == names


@pytest.mark.parametrize(
    ("scores", "delimiter", "values"),
    [
        (("1,234", "0,5", "1", "2"), ";", [1.234, 0.5, 1, 2]),
        (("1.234", "0,5", "1.234,5", "2"), ";", [1234, 0.5, 1234.5, 2]),
        (('"1,234"', "0.5", '"1,234,567"', "2"), ",", [1234, 0.5, 1234567, 2]),
        (("1.234", "+1", "1e2", ".5"), ",", [1.234, 1, 100, 0.5]),
        (("TRUE", "false", "True", "0"), ",", [1, 0, 1, 0]),
    ],
)
def test_numbers(load, scores, delimiter, values):
    assert load(CSV, with_scores(*scores, delimiter=delimiter)).x.flatten().tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    "words", [("Ann", "1984", "Zoë", ""), ("2024-01-02", "3/4/2024", "", "2024-01-02 10:00")]
)
def test_columns_of_words_are_kept_as_text(load, words):
    data = load(CSV, with_scores(*words))
    assert (data.node_attrs["score"], data.feature_source) == (words, "degree")
    assert "kept as text, not as features: column 'score'" in data.notes[0]


@pytest.mark.parametrize("restyle", [str, quoted(", "), lambda text: "\ufeff" + text.replace(",", ";")])
def test_an_error_names_its_line_in_any_style(load, restyle):
    assert_same(load({name: restyle(text) for name, text in CSV.items()}), load(CSV))
    with pytest.raises(DataError, match="line 5: unknown node"):
        load(CSV, {"edges.csv": restyle(EDGES + "x,y,1\n")})


def test_cutting_a_file_short_during_a_load_changes_nothing(folder, monkeypatch):
    home, check = folder(CSV), sheet.checked_text
    expected = gbd.load(home)
    monkeypatch.setattr(sheet, "checked_text", lambda path, raw: os.truncate(path, 0) or check(path, raw))
    assert_same(gbd.load(home), expected)


NAME = st.text("01a\0é", max_size=3) | st.text("a")


@given(st.lists(NAME), st.lists(st.tuples(NAME, NAME)))
def test_each_name_is_found_where_it_first_occurs(names, rows):
    def chunked(values):
        return pa.chunked_array([values[:2], values[2:]], pa.string())

    columns = [[row[side] for row in rows] for side in (0, 1)]
    expected = [[names.index(name) if name in names else -1 for name in column] for column in columns]
    assert find(chunked(names), *map(chunked, columns)).tolist() == expected


def test_without_a_label_column_nothing_is_labelled(load):
    data = load({"nodes.csv": "id,age\na,3\nb,4\n", "edges.csv": "source,target\na,b\n"})
    assert (data.y.tolist(), data.x.tolist(), data.class_names) == ([-1, -1], [[3], [4]], ())
    assert "nodes.csv has no column 'label'" in data.notes
    assert load(CSV_SET, {"graphs.csv": "graph\na\nb\n"}).y.tolist() == [-1, -1]


def test_a_row_may_be_longer_than_a_block_of_the_parser(load):
    assert len(load(CSV, with_scores("a", "b" * 3_000_000, "c", "d")).node_attrs["score"][1]) == 3_000_000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes.csv": NODES.replace("-1.5", "NaN")}, r"nodes.csv, line 3: column 'score' has 'NaN'"),
        ({"nodes.csv": NODES.replace("0.25", "")}, r"nodes.csv, line 2: column 'score' is empty"),
        ({"nodes.csv": NODES.replace("0.25", "about 3")}, r"line 2: column 'score' has 'about 3'"),
        ({"nodes.csv": NODES.replace("0.25", "1e40")}, r"line 2: .* too large for float32"),
        (
            {"nodes.csv": NODES.replace("3.75", "3,75")},
            r"line 5: expected 4 values and found 5.*decimal comma",
        ),
        ({"nodes.csv": NODES.replace("Zoë,ok", 'Zoë,"ok')}, r"line 4: a quote is not closed"),
        ({"nodes.csv": NODES.replace("NA,", "\n\nann,")}, r"line 7: repeated id 'ann', which line 2 has too"),
        ({"nodes.csv": NODES.replace("NA,", ",")}, r"line 5: the id is empty"),
        ({"nodes.csv": NODES.replace("label", "class")}, r"no column 'label'; rename 'class' to that"),
        ({"nodes.csv": NODES.replace("id,", "name,")}, r"line 1: expected a header with 'id'"),
        ({"nodes.csv": NODES.replace("age", "ID")}, r"line 1: the header has 'id' 2 times"),
        ({"nodes.csv": NODES.replace("age", "")}, r"line 1: column 3 has values and no name"),
        ({"nodes.csv": NODES + "Total,,1312,1237\n"}, r"line 6: this looks like a row of totals"),
        ({"nodes.csv": NODES.encode("cp1252")}, r"line 4: the text is not UTF-8"),
        ({"nodes.csv": "id,label\n"}, r"a header and no rows"),
        ({"nodes.csv": ""}, r"nodes.csv: the file is empty"),
        ({"edges.csv": EDGES + "ann,7,1\n"}, r"edges.csv, line 5: unknown node '7'.*it has '007'"),
        (
            {"edges.csv": EDGES + "ann,007,9\n"},
            r"edges.csv, line 5 repeats .*edges.csv, line 2 with other values",
        ),
        ({"edges.csv": None}, r"edges.csv: the file is missing"),
        (with_scores("1", "1,234", "2", "3"), r"line 3: column 'score' has '1,234', which is ambiguous"),
        (with_scores("1", "2", "1.234", "3"), r"line 4: column 'score' has '1.234', which is ambiguous"),
        (with_scores("1", '"1,234"', "2", "3", delimiter=","), r"line 3: .* which is ambiguous"),
        (
            with_scores("0,5", "1,5", "0.5", "3"),
            r"line 4: .* with a decimal point, where others have a comma",
        ),
        (with_scores("5%", "6%", "7%", "8%"), r"line 2: column 'score' has '5%'"),
        (with_scores("1", "", "NA", "n/a"), r"line 3: column 'score' is empty"),
        (with_labels("ok", "ok", "OK", "ok", "bad"), r"line 4: the labels 'OK' and 'ok' are ambiguous"),
        (with_labels("fraud", "FRAUD", "ok"), r"line 2: the labels 'fraud' and 'FRAUD' are ambiguous"),
        (with_labels("fraud", "fraud.", "ok"), r"line 3: the labels 'fraud.' and 'fraud' are ambiguous"),
        (with_labels("1", "1", "0", "1.0", "1"), r"line 5: the labels '1.0' and '1' are ambiguous"),
        (with_labels("0.31", "2.7", "1.9", "0.4"), r"regression data is not supported"),
    ],
)
def test_faults_are_named(load, changes, message):
    with pytest.raises(DataError, match=message):
        load(CSV, changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graphs.csv": None}, "graphs.csv, with their labels, is missing"),
        ({"graphs.csv": "graph,label\na,1\n"}, "nodes.csv, line 2: unknown graph 'b'"),
        (
            {"graphs.csv": "graph,label\na,1\nb,0\nc,0\n"},
            "graphs.csv, line 4: graph 'c' has no row in nodes.csv",
        ),
        ({"graphs.csv": "graph,label,split\na,1,train\nb,0,dev\n"}, "line 3: split is 'dev'"),
        ({"edges.csv": "graph,source,target\nb,1,3\n"}, "edges.csv, line 2: unknown node '3'"),
        ({"edges.csv": "graph,source,target\nb,1.0,2\n"}, "unknown node '1.0'.*it has '1'"),
        ({"edges.csv": "source,target\n1,3\n"}, "line 3: repeated id '1'.*'graph' column"),
        (
            {"nodes.csv": "id,graph\np,a\nq,b\n", "edges.csv": "source,target\np,q\n"},
            "edges.csv, line 2: the edge joins graph 'a' and graph 'b'",
        ),
    ],
)
def test_faults_of_a_set_are_named(load, changes, message):
    with pytest.raises(DataError, match=message):
        load(CSV_SET, changes)
