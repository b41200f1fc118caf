import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gbd
from gbd.data import synthetic
from gbd.experiments import Folder, Sweep, export, sweep
from gbd.experiments.presets import Preset, Probe, Published
from gbd.report import Report
from gbd.report.plots import probe_plots
from gbd.training import loop


@pytest.fixture
def trainings(monkeypatch):
    calls, real = [], loop.run
    monkeypatch.setattr(loop, "run", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def test_a_record_is_what_the_library_gives_by_hand(study):
    record = sweep(study, workers=1).records[1]
    data, split = gbd.evaluation.prepare(gbd.load("tiny.npz"), seed=1)
    backdoor = gbd.methods.registry.find("attack", "random")(select="random").fit(data, split, seed=1)
    assert gbd.evaluate(backdoor, "gcn", seed=1, epochs=2).items() <= record.items()
    assert record["data.fingerprint"] == gbd.load("tiny.npz").fingerprint
    assert record["version.torch"].partition("+")[0] == torch.__version__.partition("+")[0]


def test_records_do_not_depend_on_the_workers(study):
    study |= {"attack": ["random", "ld"], "select": "confidence", "surrogate_epochs": 2, "seeds": "0-2"}
    alone, together = sweep(study, "one", workers=1), sweep(study, "two", workers=2)
    assert len(alone.records) == 6
    assert alone.records == together.records == Folder("one").records() == Folder("two").records()


def test_workers_that_cannot_be_forked_give_the_same_records(study):
    assert sweep(study, workers=2, threads=2).records == sweep(study, workers=1, threads=2).records
    with pytest.raises(gbd.SettingError, match="keep your classes in a module"):
        sweep(study | {"model": lambda features, classes: None}, workers=2, threads=2)


def test_workers_do_not_hang_after_scikit_learn_has_used_its_threads():
    program = """
from sklearn.cluster import KMeans  # before torch, so that it keeps its own OpenMP
import numpy, gbd
KMeans(3, n_init=1).fit(numpy.arange(2000.0).reshape(-1, 2))
data = gbd.data.synthetic.citations(700, features=20)
study = {"dataset": data, "attack": "ugba", "attack_epochs": 1, "epochs": 1, "budget": 4, "seeds": "0-1"}
assert len(gbd.experiments.sweep(study, workers=2).records) == 2
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=240)


def test_nothing_is_trained_twice(study, trainings):
    study |= {"attack": ["random", "ld"], "select": "confidence", "surrogate_epochs": 2, "seeds": 0}
    sweep(study | {"defense": ["none", "subsample"]}, "out", workers=1)
    assert len(trainings) == 4  # the surrogate, the clean model and two victims
    assert sweep(study, "out", workers=1).reused == 2
    sweep(study | {"attack": "degree"}, "out", workers=1)
    assert len(trainings) == 5


def test_workers_share_one_attack_and_run_the_users_classes(study, own):
    models = ["gcn", "gin", f"{own.module}:Net"]
    config = {"dataset": "tiny.npz", "attack": own.attack, "model": models, "epochs": 2}
    results = sweep(config, workers=2)
    assert [(each["attack"], each["model"]) for each in results.records] == [
        ("Stamp", model) for model in ("gcn", "gin", "Net")
    ]
    assert len(own.calls("learn-0")) == 1


def test_changed_data_replaces_its_records(study):
    before = sweep(study | {"k": [5, 3]}, "out", workers=1).records[:2]
    Path("tiny.npz").unlink()
    gbd.save(synthetic.molecules(80, seed=1), "tiny.npz")
    after = sweep(study, "out", workers=1)
    assert (after.reused, Folder("out").outdated()) == (0, 4)
    assert Folder("out").records() == after.records == sweep(study, workers=1).records != before


def test_changed_settings_add_records(study):
    sweep(study, "out", workers=1)
    assert sweep(study | {"k": 3}, "out", workers=1).reused == 0
    assert [record["attack.k"] for record in Folder("out").records()] == [5, 5, 3, 3]


def test_an_edited_class_is_run_again(study, own):
    config = {"dataset": "tiny.npz", "attack": own.attack, "epochs": 2}
    sweep(config, "out", save_attacks="saved")
    assert sweep(config, "out").reused == 1
    own.file.write_text(own.file.read_text().replace("MARK = 1.0", "MARK = 22.0"))
    assert sweep(config, "out", save_attacks="saved").reused == 0
    assert [record["mark"] for record in Folder("out").records()] == [22.0]
    assert len(own.calls("learn-0")) == 2
    with pytest.raises(gbd.SettingError, match="change to the attack's code; keep one"):
        sweep({"backdoor": "saved"})


def test_an_edited_model_or_defense_is_run_again(study, own, trainings):
    study |= {"model": f"{own.module}:Net", "defense": own.defense, "seeds": 0}
    (before,) = sweep(study, "out").records
    own.file.write_text(own.file.read_text().replace("global_mean_pool", "global_add_pool"))
    (after,) = sweep(study, "out").records
    assert (len(trainings), len(own.calls("defend-0"))) == (4, 2)
    assert Folder("out").records() == [after] != [before]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_run_is_reported_and_tried_again_later(study, own, workers):
    study |= {"defense": own.defense, "seeds": "0-2", "workers": workers}
    own.cause("raise")
    with pytest.warns(RuntimeWarning, match="1 run failed"):
        results = sweep(study, "out")
    assert [record["seed"] for record in results.records] == [0, 2]
    (failure,) = results.failures
    assert failure["cause"].startswith(f"RuntimeError: no luck at all ({own.module}.py, line ")
    assert failure["run"].endswith("Trouble, gcn, seed 1")
    assert Folder("out").failures() == [failure]
    own.cause("")
    assert (sweep(study, "out").reused, Folder("out").failures()) == (2, [])


def test_a_full_disk_stops_the_sweep_and_loses_nothing(study, monkeypatch):
    real = Path.write_text

    def fill_up(path, text):
        if '"seed": 1' not in text:
            return real(path, text)
        real(path, text[: len(text) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_up)
        with pytest.raises(OSError, match="No space"):
            sweep(study, "out", workers=1)
    assert len(list(Path("out/records").iterdir())) == 1
    assert sweep(study, "out", workers=1).records == sweep(study, workers=1).records


def test_damaged_files_are_made_again(study):
    records = sweep(study, "out", workers=1).records
    for file in [*Path("out/records").iterdir(), *Path("out/shared").rglob("*.gbd")]:
        file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(gbd.DataError, match="damaged"):
        Folder("out").records()
    assert sweep(study, "out", workers=1).records == records


def test_a_later_format_is_refused_and_kept(study):
    sweep(study, "out", workers=1)
    file = next(Path("out/records").iterdir())
    file.write_text('{"format": 2}')
    with pytest.raises(gbd.DataError, match="format 2"):
        sweep(study, "out", workers=1)
    assert file.read_text() == '{"format": 2}'


def test_saved_attacks_go_to_any_defense(study):
    fitted = sweep(study | {"defense": "subsample"}, workers=1, save_attacks="saved").records
    Path("tiny.npz").unlink()
    results = sweep({"backdoor": "saved", "defense": "subsample", "epochs": 2}, workers=1)
    metrics = ("seed", "asr", "asr_clean_model", "clean_accuracy", "attack", "attack.k", "dataset")
    assert [[each[key] for key in metrics] for each in results.records] == [
        [each[key] for key in metrics] for each in fitted
    ]
    assert [len(row.records) for row in Report(results).tables[0].rows] == [2]


@pytest.mark.parametrize("form", ["npz", "csv", "tu"])
def test_an_export_holds_the_poisoned_and_the_triggered_data(tmp_path, form):
    data, split = gbd.evaluation.prepare(synthetic.molecules(80))
    backdoor = gbd.attacks.LongDistance(select="random").fit(data, split)
    files = {file.stem: file for file in export(backdoor, tmp_path / "out", form)}
    expected = {"poisoned": backdoor.data, "clean": data, "triggered": backdoor.trigger(data, split.test)}
    for name, original in expected.items():
        assert torch.equal(gbd.load(files[name]).edge_index, original.edge_index)
    facts = json.loads(files["attack"].read_text())
    assert facts["poisoned"] == backdoor.truth.poisoned.tolist()
    assert facts["split"]["test"] == split.test.tolist()
    with pytest.raises(gbd.SettingError, match="exists"):
        export(backdoor, tmp_path / "out", form)


def test_a_table_shows_the_settings_that_the_study_varies(study):
    studies = [study, study | {"attack": "ld", "k": 3}]
    (table,) = Report(sweep(Preset("both", "Both", studies), workers=1)).tables
    assert (table.columns, table.axes) == (["attack", "attack.k"], ["attack"])


def _sizes(backdoor):
    return {"poisoned": (["graphs"], [len(backdoor.truth.poisoned)])}


def test_presets_share_runs_and_carry_the_papers_figures(study, trainings):
    cell = {key: value for key, value in study.items() if key != "seeds"} | {"dataset": "synthetic-molecules"}
    published = [
        Published(cell | {"k": 5}, {"asr": 0.5}, "Table 1"),
        Published({"dataset": "absent"}, {}, ""),
    ]
    first = Preset("first", "First", [cell | {"k": [3, 5], "seeds": "0-9"}], published)
    probe = Probe("Sizes", cell, _sizes, "bar", "", "count")
    second = Preset("second", "Second", [cell | {"seeds": "0-9"}], probes=[probe])
    both = Preset("both", "Both", parts=[first, second], quick={"seeds": 0})

    assert len(Sweep(both).work()) == 21
    assert len(sweep(both, "out", quick=True, workers=1).records) == 2
    assert len(trainings) == 3
    tables = Report("out").tables
    assert [row.published for row in tables[0].rows] == [{}, {"asr": [0.5, None, "Table 1"]}]
    assert tables[1].rows[0].records == tables[0].rows[1].records
    assert [series for _, series in tables[1].probes[0]["panels"]] == [{"poisoned": [["graphs"], [80]]}]
    (plot,) = probe_plots(tables[1])
    assert [bar.get_height() for bar in plot.draw().axes[0].patches] == [80]


def test_a_preset_on_more_data_keeps_its_earlier_rows_and_their_figures(study):
    cell = study | {"dataset": "synthetic-molecules", "seeds": 0}
    probe = Probe("Sizes", cell, _sizes, "bar", "", "count")
    preset = Preset("one", "One", [cell], [Published(cell, {"asr": 0.5}, "Table 1")], [probe])
    sweep(preset, "out", workers=1)
    sweep(preset, "out", workers=1, dataset="tiny.npz")
    (table,) = Report("out").tables
    assert [row.published for row in table.rows] == [{"asr": [0.5, None, "Table 1"]}, {}]
    assert len(table.probes[0]["panels"]) == 2


def test_a_node_study_records_its_protocol_and_draws_the_trigger():
    config = {"attack": "sba", "budget": 4, "defense": ["none", "prune"], "epochs": 2}
    results = sweep({"dataset": synthetic.citations(200), **config}, workers=1)
    assert [(each["protocol"], each["defense"]) for each in results.records] == [
        ("inductive", None),
        ("inductive", "prune"),
    ]
    example = next(iter(results.outcomes.values()))["example"]
    assert example["added"] == [200, 201, 202]
    assert [example["host"], 200] in example["after"]
    assert [example["host"], 200] not in example["before"]


def test_attacks_saved_under_two_protocols_keep_their_own_rows(study):
    config = {"dataset": synthetic.citations(200), "attack": "sba", "budget": 4, "epochs": 1}
    sweep(config, protocol=["inductive", "80-20"], save_attacks="saved", workers=1)
    (table,) = Report(sweep({"backdoor": "saved", "epochs": 1}, workers=1)).tables
    assert sorted(row.values(table.columns) for row in table.rows) == [("140/20/40",), ("40/20/40",)]


def test_swept_features_are_named_in_records_and_tables(study):
    study |= {"features": ["labels", "degree"], "dataset": "T", "seeds": 0}
    data = synthetic.molecules(80, seed=0)
    Path("T").mkdir()
    for name, rows in {
        "A": [f"{one + 1}, {other + 1}" for one, other in data.edge_index.T.tolist()],
        "graph_indicator": (data.batch + 1).tolist(),
        "graph_labels": data.y.tolist(),
        "node_labels": data.x.argmax(1).tolist(),
    }.items():
        Path(f"T/T_{name}.txt").write_text("\n".join(map(str, rows)))
    results = sweep(study, workers=1)
    assert [record["data.features"] for record in results.records] == ["labels", "degree"]
    (table,) = Report(results).tables
    assert [row.values(table.columns) for row in table.rows] == [("labels",), ("degree",)]


def test_a_bad_folder_for_attacks_is_refused_before_any_training(study, trainings):
    with pytest.raises(gbd.SettingError, match="save_attacks must be a folder"):
        sweep(study, save_attacks="tiny.npz", workers=1)
    assert not trainings


def test_a_tilde_is_the_home_folder(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    sweep(study, "~/out", seeds=0, save_attacks="~/saved")
    export(gbd.attacks.load(next(Path("home/saved").iterdir())), "~/exported")
    assert {file.name for file in Path("home").iterdir()} == {"out", "saved", "exported"}
    assert not Path("~").exists()
