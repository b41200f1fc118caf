"""The options that say how files are read, and what the commands tell of the columns."""

import json
from pathlib import Path
from typing import get_origin

import pytest
import torch

import gbd
from gbd.cli import main
from gbd.cli.arguments import parse
from gbd.data.roles import ColumnRole
from gbd.experiments import options, sweep
from gbd.io.options import ReadOptions
from gbd.report import Report, audit, audit_page, description
from tests.experiments.studies import write_study

NAMED = {
    "id_column": "007",
    "edge_columns": ["payer", "payee"],
    "nodes_file": "people.csv",
    "edges_file": "paid.csv",
}
WORDS = "--id-column 007 --edge-columns payer,payee --nodes-file people.csv --edges-file paid.csv"
QUICK = {"dataset": "in", "attack": "sba", "budget": 2, "epochs": 1, "workers": 1, **NAMED}


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    people = [f"p{at},{at % 2},{at % 3 if at else -100},{at % 7},{at % 5}\n" for at in range(60)]
    Path("in/people.csv").write_text("007,none,1.0,age,<b>\n" + "".join(people))
    payments = [f"p{at},p{(at + 1) % 60},{at}\n" for at in range(60)]
    Path("in/paid.csv").write_text("payer,payee,amount\n" + "".join(payments))


def test_the_options_are_the_fields_of_read_options():
    fields = ReadOptions.model_fields
    assert list(options.READING) == list(fields)
    assert set(options.LISTS) == {name for name in fields if get_origin(fields[name].annotation) is tuple}


@pytest.mark.parametrize("command", ["info D", "audit D", "filter G D --out O", "run", "sweep S"])
def test_values_stay_text_and_lists_stay_lists(command):
    words = "--label-column none --id-column 007 --split-column 1.0 --unlabelled -100 --unlabelled true,"
    arguments = parse([*command.split(), *words.split(), "--ignore-columns", '1, "a,b"'])
    expected = {"label_column": "none", "id_column": "007", "split_column": "1.0"}
    expected |= {"unlabelled": ["-100", "true", ""], "ignore_columns": ["1", "a,b"]}
    assert expected.items() <= (arguments.config or vars(arguments)).items()


def test_info_gives_every_column_its_role(capsys):
    words = [
        "info",
        "in",
        *WORDS.split(),
        "--label-column",
        "1.0",
        "--unlabelled=-100",
        "--ignore-columns",
        "none,<b>",
    ]
    assert main([*words, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["class_counts"], facts["unlabelled"]) == ({"0": 19, "1": 20, "2": 20}, 1)
    assert {column["name"]: column["role"] for column in facts["columns"]} == {
        **{"007": "id", "none": "ignored", "1.0": "label", "age": "feature", "<b>": "ignored"},
        **{"payer": "edge end", "payee": "edge end", "amount": "feature"},
    }
    assert main(words) == 0
    assert ["people.csv", "1.0", "label"] in [
        line.split()[:3] for line in capsys.readouterr().out.split("\n")
    ]


def test_many_alike_columns_share_a_line_and_names_cannot_steer_a_terminal():
    columns = [ColumnRole("n.csv", f"f{at}", "feature") for at in range(600)]
    columns.insert(9, ColumnRole("n.csv", "a\n\x1b[2J", "attribute", "text"))
    facts = gbd.data.describe(gbd.NodeGraph.from_edges([[0], [1]]).replace(columns=columns))
    assert len(facts["columns"]) == 601
    assert [" ".join(line.split()) for line in description.as_text(facts).split("\n")[-3:]] == [
        "n.csv f0, f1, … 596 more …, f598, f599 feature",
        r"n.csv a\n\x1b[2J attribute text",
        "--json lists every column.",
    ]


def test_the_audit_says_what_it_did_not_look_at():
    found = gbd.audit(gbd.load("in", label_column="none", ignore_columns=["1.0", "<b>"], **NAMED))
    assert [column["name"] for column in found.to_json()["unseen_columns"]] == ["1.0", "<b>", "amount"]
    sentence = "The audit did not look at: 1.0 (people.csv), <b> (people.csv), amount (of the edges)."
    assert sentence in audit.as_text(found)
    assert sentence.replace("<b>", "&lt;b&gt;") in audit_page.as_html(found)


def test_an_audit_without_labels_names_the_option_and_the_columns(capsys):
    Path("shop").mkdir()
    Path("shop/nodes.csv").write_text("id,amount,is_fraud\na,10,0\nb,11,1\n")
    Path("shop/edges.csv").write_text("source,target\na,b\n")
    assert main(["audit", "shop"]) == 2
    assert (
        "label_column (--label-column); the columns are 'id', 'amount', 'is_fraud'" in capsys.readouterr().err
    )


def test_label_columns_are_an_axis_that_records_and_reports_tell_apart():
    study = QUICK | {
        "label_column": ["none", "1.0"],
        "ignore_columns": ["<b>", "amount"],
        "unlabelled": [-100, "?"],
    }
    results = sweep(write_study(study), "out", workers=2)
    assert [record["data.label_column"] for record in results.records] == ["none", "1.0"]
    assert len({record["data.fingerprint"] for record in results.records}) == 2
    assert {record["data.ignore_columns"] for record in results.records} == {"<b>,amount"}
    (table,) = Report("out").tables
    assert (table.columns, list(table.comparisons())) == (["data.label_column"], [])


def test_a_result_is_reused_only_under_the_same_options():
    study = QUICK | {"label_column": "none", "ignore_columns": ["1.0"]}
    changes = [{}, {"ignore_columns": ["1.0", "age"]}, {"ignore_columns": "1.0"}]
    assert [sweep(study | change, "out").reused for change in changes] == [0, 0, 1]
    assert Report("out").tables[0].columns == ["data.ignore_columns"]


def test_records_without_the_options_keep_their_keys():
    x, edges = torch.eye(60), [range(59), range(1, 60)]
    gbd.save(gbd.NodeGraph.from_edges([list(end) for end in edges], x=x, y=[0, 1] * 30), "plain.npz")
    study = {key: value for key, value in QUICK.items() if key not in NAMED}
    (record,) = sweep(study, dataset="plain.npz", repeats="first").records
    assert {key for key in record if key.startswith("data.")} == {"data.fingerprint", "data.features"}
