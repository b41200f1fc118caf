"""GraphML and GEXF files."""

import networkx as nx
import pytest

import gbd
from gbd import DataError, SettingError
from gbd.io.copies import write_cleaned
from tests.data.helpers import assert_same, edges_of
from tests.data.test_copies import cleaning_of

WRITERS = {"graphml": nx.write_graphml, "gexf": nx.write_gexf}
READERS = {"graphml": nx.read_graphml, "gexf": nx.read_gexf}
PAYMENTS = [("b", "a", 1234567.89), ("c", "a", 2.5), ("c", "a", 2.5), ("e", "d", 4.0)]
each_format = pytest.mark.parametrize("kind", WRITERS)


def shop(classes="class", **columns):
    columns = {
        classes: ["ok", "fraud"] * 3,
        "age": [20, 21, 22, 23, 24, 25],
        "country": ["DE", "DE", "FR", "FR", "DE", "FR"],
        "name": ["Ann", "Bo", "Cy", "Di", "Ed", "Zoë"],
        "split": ["train", "train", "train", "valid", "test", None],
        **columns,
    }
    graph = nx.MultiDiGraph()
    for at, node in enumerate("abcdef"):
        graph.add_node(
            node, **{name: values[at] for name, values in columns.items() if values[at] is not None}
        )
    for key, (u, v, paid) in enumerate(PAYMENTS):
        graph.add_edge(u, v, key, paid=paid)
    return graph


@pytest.fixture
def read(tmp_path):
    def read(graph, kind="graphml", edit=str, **options):
        WRITERS[kind](graph, path := tmp_path / f"in.{kind}")
        path.write_text(edit(path.read_text("utf-8")), "utf-8")
        return gbd.load(path, **options)

    return read


def roles(data):
    return {column.name: column.role for column in data.columns}


@each_format
def test_each_attribute_gets_its_role(read, tmp_path, kind):
    data = read(shop(), kind)
    assert (data.ids, data.class_names, data.y.tolist()) == (tuple("abcdef"), ("fraud", "ok"), [1, 0] * 3)
    assert data.feature_names == ("age", "country=DE", "country=FR")
    assert data.x[1:3].tolist() == [[21, 1, 0], [22, 0, 1]]
    assert [ids.tolist() for ids in data.split.to_state().values()] == [[0, 1, 2], [3], [4]]
    assert (edges_of(data), data.edge_feature_names) == ([(0, 1), (0, 2), (3, 4)], ("paid",))
    assert (data.edge_attr[-1].item(), data.node_attrs["name"][5]) == (4, "Zoë")
    expected = {
        "class": "label",
        "split": "split",
        "age": "feature",
        "country": "category",
        "name": "attribute",
    }
    assert expected.items() <= roles(data).items()
    gbd.save(data, tmp_path / "saved.npz")
    assert_same(gbd.load(tmp_path / "saved.npz"), data)


@each_format
def test_options(read, kind):
    graph = shop(
        "fraud", fraud=["1", "0", "?", "1", "-100", "0"], age=[20, None, 22, 23, 24, 90], fold=["test"] * 6
    )
    options = {
        "label_column": "fraud",
        "split_column": "fold",
        "ignore_columns": ["country", "split", "paid"],
    }
    with pytest.raises(DataError, match=r"node 'b' has no value for 'age'.*--missing"):
        read(graph, kind, **options)
    data = read(graph, kind, **options, unlabelled="?", missing="median")
    assert (data.y.tolist(), data.x.flatten().tolist()) == ([1, 0, -1, 1, -1, 0], [20, 23, 22, 23, 24, 90])
    assert (len(data.split.test), data.edge_attr, roles(data)["country"]) == (6, None, "ignored")
    with pytest.raises(SettingError, match="--nodes-file"):
        read(graph, kind, nodes_file="a")


@each_format
def test_a_display_name_is_no_class(read, kind):
    graph = shop("modularity_class", label=list("uvwxyz"))
    with pytest.raises(DataError, match=r"'label' seems to hold a name.*'modularity_class'.*--label-column"):
        read(graph, kind)
    assert read(graph, kind, label_column="modularity_class").num_classes == 2
    assert read(graph, kind, ignore_columns="label").num_classes == 0


def test_captions_in_gexf_are_classes_only_on_request(read, tmp_path):
    assert read(shop("label")).class_names == ("fraud", "ok")
    with pytest.raises(DataError, match="--label-column"):
        read(shop("label"), "gexf")
    write_cleaned(
        cleaning_of(read(shop("label"), "gexf", label_column="label"), unlabelled=[0]), tmp_path / "o"
    )
    assert gbd.load(tmp_path / "o", label_column="label").y.tolist() == [-1, 0, 1, 0, 1, 0]


def test_a_declared_label_is_not_hidden_by_the_caption(read):
    data = read(shop(), "gexf", lambda text: text.replace('title="class"', 'title="label"'))
    assert (data.class_names, data.y.tolist()) == (("fraud", "ok"), [1, 0] * 3)


def test_a_drawing_and_ids_are_no_features(read):
    graph = shop(**{name: [0.0, 1.0] * 3 for name in ("x", "y", "r", "g", "b", "size", "id")})
    nx.set_edge_attributes(graph, {edge: edge[2] for edge in graph.edges}, "Edge Id")
    data = read(graph)
    assert (data.feature_names, data.edge_feature_names) == (("age", "country=DE", "country=FR"), ("paid",))
    assert (roles(data)["y"], roles(data)["Edge Id"]) == ("attribute", "id")


def test_numbers_that_are_declared_as_text_are_numbers(read):
    assert read(shop(age=["1", "2.5", "3", "4", "5", "6"])).x[:2, 0].tolist() == [1, 2.5]
    with pytest.raises(DataError, match="node 'c': 'age' is 'n/a'"):
        read(shop(age=[1, 2, "n/a", 4, 5, 6]))


@each_format
def test_defaults_apply_and_do_not_label_a_cleaned_node(read, tmp_path, kind):
    graph = shop(**{"class": [None, "fraud"] * 3})
    graph.graph["node_default"] = {"class": "ok"}
    data = read(graph, kind)
    assert data.y.tolist() == [1, 0] * 3
    write_cleaned(cleaning_of(data, unlabelled=[0, 1]), tmp_path / f"out.{kind}")
    assert gbd.load(tmp_path / f"out.{kind}").y.tolist() == [-1, -1, 1, 0, 1, 0]


@each_format
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-40], "no well-formed XML, or is cut off"),
        (lambda text: "", "no well-formed XML"),
        (lambda text: "<html><body/></html>", "starts with <html>"),
        (lambda text: text.replace("?>", '?><!DOCTYPE g [<!ENTITY a "aa">]>'), "declares the XML entity 'a'"),
        (lambda text: text.replace('node id="f"', 'node id="a"'), "repeated node id 'a'"),
        (lambda text: text.replace('target="d"', 'target="z"'), "target 'z', which is no node's id"),
        (lambda text: text.replace("</graph>", "</graph><graph/>"), "holds 2 graphs"),
        (lambda text: text.replace('"long"', '"lang"'), "'lang', which is no known type"),
        (lambda text: text.replace("1234567.89", "12,5"), "12,5"),
        (lambda text: text.replace("</graph>", "<a>" * 200 + "</a>" * 200 + "</graph>"), "nested more than"),
        (lambda text: text.replace("country", "target"), "each of .* could hold the labels"),
        (lambda text: text.replace("fraud", "OK", 1), "'OK' and 'ok' are ambiguous"),
    ],
)
def test_faults_are_named(read, kind, edit, message):
    with pytest.raises(DataError, match=f"in.{kind}: .*{message}"):
        read(shop(), kind, edit)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_files_as_windows_saves_them(read, tmp_path, encoding):
    expected = read(shop())
    text = (tmp_path / "in.graphml").read_text("utf-8").replace("utf-8", encoding.removesuffix("-sig"))
    (tmp_path / "W.GraphML").write_text(text, encoding, newline="\r\n")
    assert gbd.load(tmp_path / "W.GraphML").fingerprint == expected.fingerprint


@each_format
def test_a_copy_differs_only_in_the_changes(read, tmp_path, kind):
    data = read(shop(verified=[True] * 6), kind)
    at = data.feature_names.index
    cells = [(1, at("age"), 0.5), (1, at("verified"), 0), (0, at("country=DE"), 0), (0, at("country=FR"), 1)]
    write_cleaned(cleaning_of(data, unlabelled=[1], cut=[(3, 4)], cells=cells), tmp_path / f"out.{kind}")
    expected, found = (READERS[kind](tmp_path / f"{name}.{kind}") for name in ("in", "out"))
    expected.remove_edge("e", "d")
    expected.nodes["a"]["country"] = "FR"
    expected.nodes["b"].update(age=0.5, verified=False)
    del expected.nodes["b"]["class"], expected.nodes["b"]["split"]
    assert nx.utils.graphs_equal(found, expected)
    assert list(found.edges(data="paid")) == PAYMENTS[:3]


def test_a_copy_without_changes_has_the_same_bytes_and_no_other_file_is_replaced(read, tmp_path):
    cleaning = cleaning_of(data := read(shop()))
    write_cleaned(cleaning, tmp_path / "out")
    assert (tmp_path / "out" / "in.graphml").read_bytes() == (tmp_path / "in.graphml").read_bytes()
    (tmp_path / "mine.graphml").write_text("mine")
    with pytest.raises(DataError, match="nothing shows that gbd wrote it"):
        write_cleaned(cleaning, tmp_path / "mine.graphml")
    with pytest.raises(SettingError, match="only as the cleaned copy of one"):
        write_cleaned(cleaning, tmp_path / "out.gexf")
    with pytest.raises(SettingError, match="only as the cleaned copy of one"):
        gbd.save(data, tmp_path / "saved.graphml")
