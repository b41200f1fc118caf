import pytest

import gbd
from gbd import DataError, SettingError
from gbd.data import describe
from tests.data.helpers import TU, assert_same, edges_of, zipped

A, INDICATOR, LABELS = TU
NODE_LABELS, ATTRIBUTES = "T_node_labels.txt", "T_node_attributes.txt"
RICH = {**TU, NODE_LABELS: "1\n2\n4\n1\n1\n2\n", ATTRIBUTES: "".join(f"{at}.5, -0.25\n" for at in range(6))}


def test_the_base_case(load):
    data = load(TU)
    assert (data.name, edges_of(data), data.node_offsets.tolist()) == (
        "T",
        [(0, 1), (2, 3), (4, 5)],
        [0, 2, 4, 6],
    )
    assert (data.y.tolist(), data.class_names) == ([1, 0, 1], ("-1", "1"))


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({A: TU[A].rstrip()}, ""),
        ({A: "0, 1\n1, 0\n2, 3\n3, 2\n4, 5\n5, 4\n"}, "node ids start at 0"),
        ({INDICATOR: "0\n0\n1\n1\n2\n2\n"}, ""),
        ({A: "1, 2\n3, 4\n5, 6\n"}, "made 3 one-way edges symmetric"),
        ({A: TU[A] * 2}, "merged 6 repeated edges"),
        ({A: "1,4\n4,1\n2,5\n5,2\n3,6\n6,3\n", INDICATOR: "1\n2\n3\n1\n2\n3\n"}, ""),
        ({A: None, "t_a.TXT": TU[A]}, ""),
        ({LABELS: "1.000e+00\n-1.0\n+1\n"}, ""),
    ],
)
def test_other_listings_give_the_base_case(load, changes, note):
    data = load(TU, changes)
    assert_same(data, load(TU))
    assert note in " ".join(describe(data)["notes"])


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\n\n \t\n"),
        lambda text: text.replace(", ", ";").replace(".", ","),
        lambda text: text.replace(", ", "\t"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(", ", "  "),
        lambda text: text.replace(", ", " ,\t").replace("\n", " \n"),
        lambda text: text.replace("\n", ",\n") + ",,\n",
        lambda text: '"' + text.rstrip().replace(", ", '","').replace("\n", '"\n"') + '"',
    ],
)
def test_other_ways_of_saving_give_the_same_data(load, restyle):
    assert_same(load({name: restyle(text) for name, text in RICH.items()}), load(RICH))


def test_the_last_graph_may_have_no_edge(load):
    data = load(TU, {A: "1, 2\n2, 1\n3, 4\n4, 3\n"})
    assert (len(data), data.num_nodes, data.num_edges) == (3, 6, 2)


def test_graph_attributes_do_not_replace_the_labels(load):
    data = load(TU, {"T_graph_attributes.txt": "0.5\n1.5\n2.5\n"})
    assert (data.y.tolist(), data.graph_attrs["graph_attributes"].tolist()) == (
        [1, 0, 1],
        [[0.5], [1.5], [2.5]],
    )


def test_without_labels_or_attributes_the_features_are_degrees(load):
    data = load(TU)
    assert (data.x.tolist(), describe(data)["feature_source"]) == ([[0, 1]] * 6, "degree")
    assert "degree features" in data.notes[0]


def test_each_column_of_labels_is_one_hot_encoded(load):
    data = load(TU, {NODE_LABELS: "0, 5\n1, 7\n" * 3})
    assert data.x[:2].tolist() == [[1, 0, 1, 0, 0], [0, 1, 0, 0, 1]]


@pytest.mark.parametrize(
    ("features", "shown", "row"),
    [
        (None, "labels", [0, 1, 0, 0]),
        ("attributes", "attributes", [1.5, -0.25]),
        ("both", "both", [1.5, -0.25, 0, 1, 0, 0]),
        ("degree", "degree", [0, 1]),
    ],
)
def test_a_named_setting_chooses_the_features(load, features, shown, row):
    data = load(RICH, features=features)
    assert (data.x[1].tolist(), describe(data)["feature_source"]) == (row, shown)
    assert describe(data)["feature_choices"] == ["labels", "attributes", "both", "degree"]


def test_features_that_are_not_there(load):
    with pytest.raises(SettingError, match="offers only: degree"):
        load(TU, features="attributes")


def test_edge_features_follow_their_edges(load):
    files = {
        A: "5, 6\n2, 1\n3, 4\n",
        "T_edge_labels.txt": "0\n1\n1\n",
        "T_edge_attributes.txt": "0.5\n1.5\n2.5\n",
    }
    assert load(TU, files).edge_attr[::2].tolist() == [[1.5, 0, 1], [2.5, 0, 1], [0.5, 1, 0]]


def test_huge_label_values_cost_nothing(load):
    data = load(TU, {NODE_LABELS: "0\n2000000000\n" * 3, LABELS: "2000000000\n0\n0\n"})
    assert (data.num_features, data.class_names) == (2, ("0", "2000000000"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({A: TU[A] + "\n2, 3\n"}, r"T_A.txt, line 8: the edge 2, 3 joins graph 1 and graph 2"),
        ({A: TU[A] + "6, 7\n"}, r"T_A.txt, line 7: unknown node 7"),
        ({A: TU[A] + "6"}, r"T_A.txt, line 7: expected 2 values and found 1"),
        ({A: TU[A] + "6, x\n"}, r"T_A.txt, line 7: column 2 has 'x'"),
        ({A: "My edges\n\n" + TU[A]}, r"T_A.txt, line 1: expected numbers, with no header or title"),
        ({A: "<!DOCTYPE html><html>Not found</html>"}, r"T_A.txt: this is an HTML page"),
        ({A: b"\x81" + TU[A].encode()}, r"T_A.txt, line 1: the text is not UTF-8"),
        ({A: ""}, r"T_A.txt: the file is empty"),
        ({A: None}, r"T_A.txt: the file is missing"),
        ({A: "1, 2\n", INDICATOR: "0\n0\n0\n1\n2\n"}, "ambiguous whether nodes start at 1"),
        ({INDICATOR: "1\n1\n2\n2\n3\n2000000000\n"}, r"indicator.txt, line 6: it names graph 2000000000"),
        ({LABELS: "1\n-1\n1\n1\n"}, r"names 3 graphs, but T_graph_labels.txt has 4 rows"),
        ({LABELS: "0.5\n1\n2\n"}, "line 1: .* regression data is not supported"),
        ({LABELS: "0, 1\n1, 1\n1, 0\n"}, "multi-label data is not supported"),
        ({LABELS: None, "T_graph_attributes.txt": "1\n2\n3\n"}, "regression data is not supported"),
        ({NODE_LABELS: "1\n2\n"}, r"T_node_labels.txt: it has 2 rows, but T_graph_indicator.txt has 6"),
        ({ATTRIBUTES: "1\n2\nnan\n4\n5\n6\n"}, r"T_node_attributes.txt, line 3: column 1 has 'nan'"),
        ({ATTRIBUTES: "0,5, 1,5\n" * 6}, "line 1: its commas are ambiguous"),
        ({A: TU[A].replace(",", ";"), ATTRIBUTES: "0,5\n" * 6}, "line 1: its commas are ambiguous"),
        ({"U_A.txt": TU[A]}, "several TU sets"),
    ],
)
def test_faults_are_named(load, changes, message):
    with pytest.raises(DataError, match=message):
        load(TU, changes)


@pytest.mark.parametrize("prefix", ["", "T/", "T/raw/"])
def test_zips(folder, load, prefix):
    files = {**{prefix + name: text for name, text in RICH.items()}, "__MACOSX/T/._T_A.txt": "junk"}
    home = folder({"T.zip": zipped(files)})
    assert_same(gbd.load(home / "T.zip"), load(RICH))
    assert [path.name for path in home.iterdir()] == ["T.zip"]


def test_a_fault_in_a_zip_names_the_member(load):
    with pytest.raises(DataError, match=r"in0.T\.zip.T.T_A\.txt, line 7"):
        load({"T.zip": zipped({**TU, A: TU[A] + "2, 3\n"}, "T/")})


@pytest.mark.parametrize("labels", ["toxic\n5HT\ntoxic\n", '\N{BYTE ORDER MARK}"toxic"\r\n5HT \r\n\r\ntoxic'])
def test_graph_labels_may_be_words(load, labels):
    data = load(TU, {LABELS: labels})
    assert (data.y.tolist(), data.class_names) == ([1, 0, 1], ("5HT", "toxic"))


def test_words_that_differ_only_in_case_are_refused(load):
    with pytest.raises(DataError, match="'OK' and 'ok' are ambiguous"):
        load(TU, {LABELS: "ok\nOK\nbad\n"})


def test_options_are_honoured_or_refused(load):
    data = load(TU, {LABELS: "b\nunsure\na\n"}, unlabelled="unsure")
    assert (data.y.tolist(), data.class_names) == ([1, -1, 0], ("a", "b"))
    with pytest.raises(SettingError, match=r"--label-column\) does not apply to TU files"):
        load(TU, label_column="y")


def test_each_file_has_a_role(load):
    assert {column.file: column.role for column in load(RICH).columns} == {
        A: "edge end",
        INDICATOR: "graph",
        LABELS: "label",
        NODE_LABELS: "category",
        ATTRIBUTES: "attribute",
    }
