"""Tables as other programs save them, and the options that say what their columns are."""

import io

import networkx as nx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbd
from gbd import DataError, SettingError
from gbd.data.alignment import aligned
from gbd.io.copies import write_cleaned
from tests.data.helpers import assert_same, edges_of
from tests.data.test_copies import cleaning_of, texts

NODES = "id,label,amount\na,fraud,10\nZoë,ok,17.5\nc,ok,24\nd,fraud,31\n"
ROWS = "a,Zoë\nZoë,c\nd,c\n"
PLAIN = {"nodes.csv": NODES, "edges.csv": f"source,target\n{ROWS}"}
EDGES = [(0, 1), (1, 2), (2, 3)]


def with_column(name, *cells, nodes=NODES):
    lines = zip(nodes.splitlines(), (name, *cells), strict=True)
    return {"nodes.csv": "".join(f"{line},{cell}\n" for line, cell in lines)}


def roles(data):
    return {column.name: column.role for column in data.columns}


def as_parquet(columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "edges",
    [
        *(
            f"{header}\n{ROWS}"
            for header in ("from,to", "SRC,DST", "src_id,dst_id", "id_1,id_2", "payer,payee")
        ),
        ROWS,
        "# Directed graph\n# FromNodeId\tToNodeId\n" + ROWS.replace(",", "\t"),
        "% comment, with a comma\r\n" + ROWS.replace(",", " ").replace("\n", "\r\n"),
        f"Payments in May;\n\nfrom;to\n{ROWS.replace(',', ';')}",
        ",to,from\n0,Zoë,a\n1,c,Zoë\n2,c,d\n",
    ],
)
def test_usual_lists_of_edges_need_no_option(load, edges):
    assert_same(load(PLAIN, {"edges.csv": edges}), load(PLAIN))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_windows_encodings_load_and_stay_in_a_copy(load, folder, tmp_path, encoding):
    home = folder({name: text.encode(encoding) for name, text in PLAIN.items()})
    assert_same(gbd.load(home), load(PLAIN))
    write_cleaned(cleaning_of(gbd.load(home), unlabelled=[2]), tmp_path / "out")
    assert (tmp_path / "out/nodes.csv").read_bytes() == NODES.replace("c,ok", "c,").encode(encoding)


def test_files_and_columns_can_be_named(load):
    files = {
        "users.csv": "id,rank,amount,kind,new\n9,1,10,fraud,a\n8,2,17.5,ok,Zoë\n"
        "7,3,24,ok,c\n6,4,31,fraud,d\n",
        "payments.csv": "note,payer,payee\n" + "".join(f"x,{row}\n" for row in ROWS.split()),
    }
    options = {"nodes_file": "users.csv", "edges_file": "payments.csv", "edge_columns": ("payer", "payee")}
    data = load(files, **options, id_column="new", label_column="KIND", ignore_columns=["rank", "note"])
    assert_same(data, load(PLAIN), "node_attrs")
    assert roles(data) == {
        **dict.fromkeys(["rank", "note"], "ignored"),
        **dict.fromkeys(["payer", "payee"], "edge end"),
        **{"id": "attribute", "amount": "feature", "kind": "label", "new": "id"},
    }


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (
            {"edges.csv": "payer,payee,paid\na,c,1\n"},
            {},
            "'payer', 'payee', 'paid'; name it with edge_columns",
        ),
        ({"edges.csv": "from,src,to\na,a,c\n"}, {}, "could be 'from', 'src'; name it with edge_columns"),
        (
            {"nodes.csv": "user_id,shop_id\na,b\n"},
            {},
            "could be 'user_id', 'shop_id'; name it with id_column",
        ),
        ({}, {"label_column": "kind"}, r"label_column \(--label-column\) is 'kind', but .* 'amount'"),
        ({}, {"ignore_columns": ["amout"]}, "has 'amout', but the columns are"),
        ({}, {"id_column": "name"}, "expected a header with 'name'"),
        ({}, {"label_column": "id", "id_column": "id"}, "'id' was given two roles"),
        ({"edges.csv": ROWS + "c,x\n"}, {}, "line 4: unknown node 'x'.*set unlisted"),
        (with_column("age", 1, "", 2, 3), {}, "line 3: column 'age' is empty.*set missing"),
        (with_column("paid", *["$1.50"] * 4), {}, r"line 2: column 'paid' has '\$1.50'"),
        (with_column("v", "[1 2]", "[1 2]", "[1]", "[1 2]"), {}, "line 4: column 'v' .* not 2 numbers"),
        (with_column("train_mask", 1, 0, 2, 0), {}, "line 4: column 'train_mask' has '2'"),
        (
            {"nodes.csv": "id,Label\na,Ann\nZoë,Zoë\nc,Cy\nd,Di\ne,Ed\nf,Fay\n"},
            {},
            "no classes",
        ),
        (
            {"edges.csv": None, "links_a.csv": ROWS, "links_b.csv": ROWS},
            {},
            "'links_b.csv', name .* edges_file",
        ),
    ],
)
def test_a_role_in_doubt_names_the_option(load, changes, options, message):
    with pytest.raises(DataError, match=message):
        load(PLAIN, changes, **options)


def test_an_option_that_does_not_apply_is_refused(load):
    with pytest.raises(SettingError, match=r"smiles_column .* does not apply"):
        load(PLAIN, smiles_column="id")
    with pytest.raises(SettingError, match="no setting 'label_colum'; did you mean 'label_column'"):
        load(PLAIN, label_colum="id")


def test_masks_are_the_split_and_a_list_is_features(load):
    header = "node_id,label,train_mask,val_mask,test_mask,feat\n"
    rows = ['a,0,True,False,False,"1,2,3"', 'Zoë,1,False,True,False,"4,5,6"', 'c,0,False,False,True,"7,8,9"']
    data = load(PLAIN, {"nodes.csv": header + "\n".join([*rows, 'd,1,True,False,False,"0.5,1e1,-2"'])})
    assert [part.tolist() for part in data.split.to_state().values()] == [[0, 3], [1], [2]]
    assert (data.x[3].tolist(), data.feature_names) == ([0.5, 10, -2], ("feat[0]", "feat[1]", "feat[2]"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("shop_id", [4, 4, 5, 5]),
        ("start_date", [45123, 45124, 45123, 45124]),
        ("start_date", ["2023-07-16", "2023-07-17"] * 2),
        ("fold", ["train", "test"] * 2),
        ("name", ["Ann", "Zoë", "Cy", "Di"]),
    ],
)
def test_ids_dates_splits_and_names_are_no_features(load, name, cells):
    data = load(PLAIN, with_column(name, *cells))
    assert (data.feature_names, roles(data)[name]) == (("amount",), "attribute")
    assert data.node_attrs[name] == tuple(map(str, cells))


def test_any_column_can_be_the_split(load):
    data = load(PLAIN, with_column("fold", "Train", "test", "train", ""), split_column="fold")
    assert (data.split.train.tolist(), data.split.test.tolist()) == ([0, 2], [1])


def test_categories_become_named_features(load):
    data = load(PLAIN, with_column("country", "FR", "DE", "", "FR"))
    assert data.feature_names == ("amount", "country=DE", "country=FR")
    assert data.x[:, 1:].tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]


def test_the_training_data_decides_what_is_a_category(load):
    mixed, single = (load(PLAIN, with_column("country", *each)) for each in (["FR", "DE"] * 2, ["FR"] * 4))
    assert aligned(single, mixed.feature_names).x[:, 1:].tolist() == [[0, 1]] * 4
    assert aligned(mixed, single.feature_names).x.equal(single.x)


def test_a_category_that_repeats_the_label_is_no_feature(load):
    rows = "".join(f"{at},{at % 2},{'ab'[at % 2]},{'xyz'[at % 3]}\n" for at in range(60))
    data = load({"nodes.csv": f"id,label,outcome,town\n{rows}", "edges.csv": "source,target\n0,1\n"})
    assert data.feature_names == ("town=x", "town=y", "town=z")


def test_words_for_no_label(load):
    changes = {"nodes.csv": "id,label\na,1\nZoë,Unknown\nc,-100\nd,2\n"}
    assert load(PLAIN, changes).y.tolist() == [0, -1, -1, 1]
    assert load(PLAIN, changes, unlabelled=[2]).class_names == ("1", "Unknown")
    assert load(PLAIN, changes, unlabelled="").num_classes == 3


def test_what_gbd_saved_means_only_what_it_says(load, tmp_path):
    data = load(PLAIN, {"nodes.csv": NODES.replace("ok", "unknown")}, unlabelled="")
    data = data.replace(feature_names=("shop_id",), node_attrs={"town": ("x", "y", "x", "y")})
    gbd.save(data, tmp_path / "saved")
    again = gbd.load(tmp_path / "saved")
    assert (again.fingerprint, roles(again)["shop_id"]) == (data.fingerprint, "feature")


@pytest.mark.parametrize(("rule", "value"), [("zero", 0), ("median", 2)])
def test_missing_values_are_filled_on_request(load, rule, value):
    assert load(PLAIN, with_column("age", 1, "NA", 2, 9), missing=rule).x[:, 1].tolist() == [1, value, 2, 9]


def test_unlisted_nodes_are_dropped_or_added_on_request(load):
    changes = {"edges.csv": "source,target,paid\nx,c,5\na,Zoë,6\n"}
    dropped, added = (load(PLAIN, changes, unlisted=rule) for rule in ("drop", "add"))
    assert (edges_of(dropped), dropped.edge_attr.tolist()) == ([(0, 1)], [[6], [6]])
    assert (edges_of(added), added.ids[4], added.x[4].item(), added.y[4]) == ([(0, 1), (2, 4)], "x", 0, -1)


@pytest.mark.parametrize("rule", ["drop", "add"])
def test_a_copy_keeps_edges_to_unlisted_nodes_that_are_not_cut(folder, tmp_path, rule):
    data = gbd.load(folder(PLAIN, {"edges.csv": ROWS + "d,x\n"}), unlisted=rule)
    write_cleaned(cleaning_of(data, cut=[(2, 3)]), tmp_path / "out")
    assert texts(tmp_path / "out")["edges.csv"] == "a,Zoë\nZoë,c\nd,x\n"


SEVERAL = {
    "txs_features.csv": "101,1,0.2\n102,1,0.4\n103,2,-0.7\n",
    "txs_classes.csv": "txId,class\n103,2\n101,1\n",
    "txs_edgelist.csv": "txId1,txId2\n101,102\n103,102\n",
}


@pytest.mark.parametrize("nodes_file", [(), "txs_features.csv", ["txs_features.csv", "txs_classes.csv"]])
def test_tables_of_nodes_are_joined_by_id(folder, tmp_path, nodes_file):
    data = gbd.load(folder(SEVERAL), nodes_file=nodes_file)
    assert (data.y.tolist(), data.x[:, 0].tolist(), edges_of(data)) == (
        [0, -1, 1],
        [1, 1, 2],
        [(0, 1), (1, 2)],
    )
    write_cleaned(cleaning_of(data, unlabelled=[2], cells=[(0, 1, 5)]), tmp_path / "out")
    changed = {"txs_classes.csv": "txId,class\n103,\n101,1\n"}
    changed["txs_features.csv"] = SEVERAL["txs_features.csv"].replace("0.2", "5")
    assert texts(tmp_path / "out") == SEVERAL | changed


def test_a_list_of_edges_may_stand_alone(tmp_path):
    (path := tmp_path / "web.txt").write_text("# From\tTo\n10\t2\n2\t3\n3\t2\n")
    data = gbd.load(path)
    assert (data.ids, edges_of(data), data.num_classes) == (("2", "3", "10"), [(0, 1), (0, 2)], 0)
    for _ in range(2):  # gbd may replace its own copy
        write_cleaned(cleaning_of(data, cut=[(0, 2)]), tmp_path / "clean.txt")
    assert (tmp_path / "clean.txt").read_text() == "# From\tTo\n2\t3\n3\t2\n"
    (tmp_path / "clean.txt").write_text("mine")
    with pytest.raises(DataError, match="nothing shows that gbd wrote it"):
        write_cleaned(cleaning_of(data), tmp_path / "clean.txt")


def test_a_first_line_that_could_be_a_header_or_an_edge_is_not_guessed(tmp_path):
    (path := tmp_path / "friends.csv").write_text("ann,bob\ncy,di\n")
    with pytest.raises(DataError, match="found 'ann', 'bob'; name it with edge_columns"):
        gbd.load(path)
    assert [gbd.load(path, edge_columns=each).num_edges for each in ((1, 2), ("ann", "bob"))] == [2, 1]


def test_a_copy_overwrites_masks_lists_and_categories_in_their_own_style(folder, tmp_path):
    nodes = 'id,label,train_mask,v,town\na,0,TRUE,"[1.50, 2]","Bonn, DE"\nZoë,1,TRUE,"[3, 4]",Rome\n'
    nodes += 'c,0,FALSE,"[5, 6]",Rome\nd,1,TRUE,"[7, 8]",Rome\n'
    data = gbd.load(folder(PLAIN, {"nodes.csv": nodes}))
    write_cleaned(
        cleaning_of(data, unlabelled=[3], cells=[(0, 1, 9), (1, 2, 1), (1, 3, 0)]), tmp_path / "out"
    )
    expected = nodes.replace("1.50, 2", "1.50, 9").replace('4]",Rome', '4]","Bonn, DE"')
    assert texts(tmp_path / "out")["nodes.csv"] == expected.replace("d,1,TRUE", "d,,FALSE")


def test_parquet_gives_what_csv_gives(load):
    changes = with_column("town", "x", "y", "x", "")
    frames = {name: pd.read_csv(io.StringIO(text)) for name, text in (PLAIN | changes).items()}
    frames["nodes.csv"] = frames["nodes.csv"].astype({"town": "category"}).set_index("id")
    files = {name.replace("csv", "parquet"): frame.to_parquet() for name, frame in frames.items()}
    assert_same(load(files), load(PLAIN, changes))


def test_a_copy_of_parquet_keeps_types_directions_and_repeats(folder, tmp_path):
    ids = [450049994575, 2, 3]
    nodes = {"id": ids, "label": [0.0, 1.0, None], "count": [1, 2, 3], "v": [[1.0, 2.0]] * 3}
    edges = {"src": [3, ids[0], 3], "dst": [2, 2, 2], "paid": [1.5, 2.5, 3.5]}
    home = folder({"nodes.parquet": as_parquet(nodes), "edges.parquet": as_parquet(edges)})
    data = gbd.load(home, repeats="first")
    assert (data.ids[0], data.y.tolist(), data.x[1].tolist()) == ("450049994575", [0, 1, -1], [2, 1, 2])
    cleaning = cleaning_of(data, unlabelled=[0], cut=[(0, 1)], cells=[(1, 0, 7), (2, 2, 0.5)])
    write_cleaned(cleaning, tmp_path / "out")
    copy = {name: pq.read_table(tmp_path / f"out/{name}.parquet") for name in ("nodes", "edges")}
    changed = {"label": [None, 1, None], "count": [1, 7, 3], "v": [[1, 2], [1, 2], [1, 0.5]]}
    assert (copy["nodes"].to_pydict(), copy["nodes"].schema) == (nodes | changed, pa.table(nodes).schema)
    assert copy["edges"].to_pydict() == {"src": [3, 3], "dst": [2, 2], "paid": [1.5, 3.5]}
    write_cleaned(cleaning, tmp_path / "converted", "csv")
    assert (tmp_path / "converted/nodes.csv").is_file()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_parquet({"id": ["a"]})[:-9], "not a whole Parquet file"),
        (as_parquet({"id": ["a", "b"], "age": [1, None]}), "row 2: column 'age' is empty"),
        (as_parquet({"id": ["a", "b", "c"], "v": [[1, 2], None, [1, 2]]}), "row 2: column 'v' is empty"),
        (
            as_parquet({"id": pa.DictionaryArray.from_arrays([0] * 100_000, ["a" * 100_000])}),
            "unpacks to over",
        ),
    ],
    ids=["cut short", "a gap", "a gap among lists", "a bomb"],
)
def test_faults_of_parquet_are_named(load, content, message):
    with pytest.raises(DataError, match=message):
        load({"nodes.parquet": content, "edges.csv": "source,target\n"})


def test_pandas_index_can_be_the_id(load):
    frame = pd.DataFrame({"label": [0, 1, 0], "ext_id": [2, 1, 0], "more": [{"b": 1}, {"b": 2}, {"b": 3}]})
    edges = {"edges.csv": "source,target\n0,1\n"}
    data = load({"nodes.parquet": frame.rename_axis("id").to_parquet(), **edges})
    assert (data.ids, roles(data)["more"]) == (("0", "1", "2"), "attribute")
    assert load({"nodes.csv": frame[["label"]].to_csv(), **edges}).ids == ("0", "1", "2")
    with pytest.raises(DataError, match="could be '', 'ext_id'"):
        load({"nodes.csv": frame.to_csv(), **edges})


def test_names_that_are_numbers_are_a_header(load):
    files = {"nodes.csv": "account,2019,2020\n5,1,4\n6,2,9\n", "edges.csv": ",0,1\n0,5,6\n"}
    assert edges_of(load(files, id_column="account", edge_columns=(0, 1))) == [(0, 1)]
    with pytest.raises(DataError, match="found 'account', '2019', '2020'; name it with id_column"):
        load(files)


def test_row_numbers_and_flags_of_a_split_are_no_features(load):
    nodes = "Unnamed: 0.1,Unnamed: 0,id,label,is_train,is_test,age\n0,0,a,0,1,0,7\n1,1,b,1,0,1,8\n"
    data = load({"nodes.csv": nodes, "edges.csv": "a,b\n"})
    assert (data.feature_names, data.split.test.tolist()) == (("age",), [1])
    assert load(PLAIN, with_column("is_valid", 1, 0, 1, 1)).feature_names == ("amount", "is_valid")


def test_a_copy_of_the_labels_is_found_though_a_few_were_changed(load, tmp_path):
    rows = [
        {"id": at, "label": at % 2, "is_bad": at % 2, "word": "ab"[at % 2], "shop_id": at}
        for at in range(100)
    ]
    rows[0]["label"] = 1
    data = load({"nodes.csv": pd.DataFrame(rows).to_csv(index=False), "edges.csv": "source,target\n0,1\n"})
    assert data.feature_names == ("is_bad",)
    assert "column 'is_bad' is a feature, but it gives the label away" in data.notes[0]
    graph = nx.path_graph(100)
    nx.set_node_attributes(graph, {row.pop("id"): row for row in rows})
    nx.write_graphml(graph, tmp_path / "same.graphml")
    assert gbd.load(tmp_path / "same.graphml").feature_names == ("is_bad",)


def test_a_batch_may_have_no_value_of_a_category(load):
    mixed, empty = (load(PLAIN, with_column("country", *each)) for each in (["FR", "DE"] * 2, [""] * 4))
    assert aligned(empty, mixed.feature_names).x[:, 1:].tolist() == [[0, 0]] * 4
