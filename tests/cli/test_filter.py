import json
from pathlib import Path

import pytest
import torch

import gbd
from gbd.cli import main
from tests.cli.test_audit import rows
from tests.defenses.test_pyg_filter import FirstEntry, Nines

NODES = "id,risk,account,cards\n=a,0.25,450049994575,1\nb,0.750,1651132778,9\nc,0.5,3,2\n"
EDGES = "source,target,paid\nc,=a,1234567.89\nb,=a,5\n=a,b,7\nb,=a,900\nc,=a,2\n"


@pytest.fixture(autouse=True)
def _beside_a_guard_and_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/nodes.csv").write_text(NODES)
    Path("in/edges.csv").write_text(EDGES)
    names = ["cards", "risk", "account"]  # in another order than the file's
    training = gbd.NodeGraph.from_edges([[0], [1]], x=torch.ones(2, 3), y=[0, 1], feature_names=names)
    Nines().fit(training, gbd.Split([0, 1])).save("guard.gbd")


def test_the_copy_is_the_input_less_the_listed_changes(capsys):
    assert main(["filter", "guard.gbd", "in", "--out", "out", "--json"]) == 0
    assert Path("out/edges.csv").read_text() == "source,target,paid\nc,=a,1234567.89\nc,=a,2\n"
    assert Path("out/nodes.csv").read_text().replace("2.0", "2") == NODES.replace(",9\n", ",2\n")
    answer = json.loads(capsys.readouterr().out)
    assert (answer["edges_cut"], answer["values_overwritten"]) == (1, 1)
    assert [list(change.values()) for change in answer["changes"]] == [
        ["cut", None, "=a", "b", None, None, "a nine"],
        ["overwritten", None, "b", None, "cards", 2.0, "a nine"],
    ]
    assert [row["node"] for row in rows("out.removed.csv")] == ["'=a", "b"]
    assert main(["filter", "guard.gbd", "in", "--out", "out"]) == 0
    assert "edges cut: 1, values overwritten: 1" in capsys.readouterr().out


def test_data_without_a_trigger_is_copied_as_it_is(capsys):
    Path("in/nodes.csv").write_text(harmless := NODES.replace(",9\n", ",8\n"))
    assert main(["filter", "guard.gbd", "in", "--out", "out"]) == 0
    assert "changed nothing" in capsys.readouterr().out
    assert [Path("out", name).read_text() for name in ("nodes.csv", "edges.csv")] == [harmless, EDGES]
    assert rows("out.removed.csv") == []


def test_the_label_column_of_the_old_data_may_be_missing(capsys):
    assert main(["filter", "guard.gbd", "in", "--out", "out", "--label-column", "kind"]) == 0
    assert "edges cut: 1, values overwritten: 1" in capsys.readouterr().out


def test_a_set_of_graphs_is_filtered_as_in_python():
    data = gbd.GraphSet.from_edges([[2, 2], [3, 4]], [0, 2, 5], x=torch.ones(5, 1), y=[0, 1], ids=["g", "h"])
    (guard := FirstEntry().fit(data, gbd.Split([0, 1]))).save("set.gbd")
    gbd.save(data, "set.npz")
    assert main(["filter", "set.gbd", "set.npz", "--out", "out.npz"]) == 0
    assert gbd.load("out.npz").fingerprint == guard.filter(data).fingerprint
    assert [list(row.values())[:4] for row in rows("out.npz.removed.csv")] == [["cut", "h", "0", "1"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("guard.gbd in", "--out"),
        ("guard.gbd in --out in", "never writes over its input"),
        ("guard.gbd in --out guard.gbd", "nothing shows that gbd wrote it"),
        ("guard.gbd in --out mine", "mine.removed.csv: it exists"),
        ("guard.gbd in --out out --ignore-columns cards", "no feature 'cards'"),
        ("in/nodes.csv in --out out", "nodes.csv"),
    ],
)
def test_slips_are_refused_and_nothing_is_written(capsys, line, message):
    Path("mine.removed.csv").write_text("my own")
    before = {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}
    assert main(["filter", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")} == before
