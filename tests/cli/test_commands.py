import io
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

import gbd
from gbd.cli import commands, main
from gbd.cli.answer import Answer
from tests.experiments.studies import write_study

RUN = "run --dataset tiny.npz --attack ld --select random --epochs 2 --workers 1"


@pytest.fixture
def gbd_says(capsys):
    def call(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("--help", 0, "reproduce"),
        ("help run", 0, "--select {random,confidence"),
        ("reproduce", 0, "long-distance"),
        ("run --dataset NCI1 --selct confidence", 2, "unknown option --selct; did you mean '--select'?"),
        ("run --attack ugab", 2, "did you mean 'ugba'?"),
        ("filter --help", 0, "--label-column NAME"),
        ("reproduce long-distnce", 2, "did you mean 'long-distance'?"),
    ],
)
def test_help_and_slips_are_answered_without_torch(line, status, expected):
    program = "import sys; sys.modules['torch'] = None; from gbd.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True)
    assert done.returncode == status
    assert expected in (done.stderr if status else done.stdout)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rnu", "did you mean 'run'"),
        ("run --attack ld", "dataset is missing"),
        ("run --dataset", "expected one argument"),
        ("info tiny.npz extra", "unexpected argument 'extra'"),
        ("info absent.npz", "absent.npz"),
        ("sweep absent.toml", "absent.toml: No such file"),
        ("report absent", "absent holds no study"),
        ("export tiny.npz out", "tiny.npz"),
        (f"{RUN} --rate 1.5", "rate should be less than"),
        (f"{RUN} --seeds 9-3", "seeds must be"),
        (f"{RUN} --device tpu", "device must be"),
        (f"{RUN} --out tiny.npz", "out must be a folder"),
        (f"{RUN} --k 3 5", "a list takes commas"),
        (f"{RUN} --defense Mine", "module:Class"),
        (f"{RUN} --defense lab/mine:Mine", "there is no file"),
        (f"{RUN} -k 3", "options start with --"),
        ("export . out", "is a folder"),
        ("audit my data", "quote a path"),
        ("audit tiny.npz --out tiny.npz", "must be a folder"),
        ("audit tiny.npz --seed x", "--seed"),
        ("demo --out tiny.npz", "must be a folder"),
        ("reproduce ld-table-2 --seeds x", "seeds must be"),
        ("sweep tiny.npz", "not UTF-8"),
        ("sweep .", "Is a directory"),
        ("report tiny.npz", "holds no study"),
        ("info \x1b[2J.npz", "\\x1b[2J"),
    ],
)
def test_an_error_is_one_line_and_status_2(study, gbd_says, line, expected):
    out, err = gbd_says(line, status=2)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("gbd: error: ")
    assert expected in err


def test_options_may_be_spelt_as_in_python(gbd_says):
    line = "run --dataset synthetic-citations --attack ugba --dry-run --json --degree_weight -1,0"
    work = json.loads(gbd_says(f"{line} --patience None --all-at-once True").out)
    keys = ("attack.degree_weight", "train.patience", "all_at_once")
    assert [[run[key] for key in keys] for run in work] == [[-1, None, True], [0, None, True]]


def test_info(study, gbd_says):
    data, facts = gbd.load("tiny.npz"), json.loads(gbd_says("info tiny.npz --json").out)
    counts = [facts[key] for key in ("graphs", "nodes", "edges", "features", "classes")]
    assert counts == [80, data.num_nodes, data.num_edges, data.num_features, 2]
    assert ["graphs", "80"] in [line.split() for line in gbd_says("info tiny.npz").out.splitlines()]


def test_run_gives_a_record_for_each_seed_and_leaves_nothing_behind(study, gbd_says):
    out, err = gbd_says(f"{RUN} --seeds 30-31 --target 0 --rate 0.05 --k 3,4 --replace false --json")
    records = json.loads(out)
    assert [(each["attack.k"], each["seed"]) for each in records] == [(3, 30), (3, 31), (4, 30), (4, 31)]
    for record in records:
        assert [record[f"attack.{key}"] for key in ("target", "rate", "replace")] == [0, 0.05, False]
        attack = gbd.attacks.LongDistance(target=0, rate=0.05, replace=False, k=record["attack.k"])
        backdoor = attack.fit(*gbd.evaluation.prepare(gbd.load("tiny.npz"), record["seed"]), record["seed"])
        assert gbd.evaluate(backdoor, seed=record["seed"], epochs=2).items() <= record.items()
        assert record["cad"] == record["clean_model_accuracy"] - record["clean_accuracy"]
    assert err == ""
    assert [file.name for file in Path().iterdir()] == ["tiny.npz"]


def test_a_terminal_sees_each_long_command_work_and_a_pipe_does_not(study, gbd_says, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")  # which makes rich take a pipe for a terminal
    assert gbd_says(f"{RUN} --seeds 0-1").err == ""
    gbd.save(gbd.data.synthetic.citations(200), "nodes.npz")
    for line, shown in {
        f"{RUN} --seeds 0-1 --out out --save-attacks saved": "Doing 2 runs.*left",
        "report out": "Drawing the plots",
        "info tiny.npz": "Reading the data",
        "audit nodes.npz": "Auditing",
    }.items():
        terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
        monkeypatch.setattr(sys, "stderr", terminal)
        assert "\x1b" not in gbd_says(line).out
        assert re.search(shown, terminal.getvalue())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "gbd.cli", "reproduce"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "gbd: error: No space left on device\n")


def test_a_reader_that_leaves_early_changes_no_status(monkeypatch):
    monkeypatch.setattr(commands, "audit", lambda _: Answer({}, lambda: "suspicious", status=1))
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["audit", "data"]) == 1


def test_a_users_class_takes_its_own_options_and_its_failure_sets_the_status(study, own, gbd_says):
    own.cause("raise")
    out, err = gbd_says(
        f"{RUN} --defense {own.module}:Trouble --log notes --at 2 --seeds 0-2 --json", status=2
    )
    assert [(record["seed"], record["defense.at"]) for record in json.loads(out)] == [(0, 2), (1, 2)]
    (line,) = [line for line in err.splitlines() if line != "a user's chatter"]
    assert re.fullmatch(
        rf"gbd: error: 1 run failed \(.*seed 2\): RuntimeError: no luck at all \({own.module}.py, line \d+\)",
        line,
    )


def test_a_dry_run_then_a_sweep_then_its_report(study, gbd_says):
    file = write_study(study | {"attack": ["random", "ld"], "workers": 1})
    assert "left to do: 4 of 4" in gbd_says(f"sweep {file} --dry-run").out
    assert not Path("results").exists()
    gbd_says(f"sweep {file} --seeds 0")
    assert "left to do: 2 of 4" in gbd_says(f"sweep {file} --dry-run").out
    records = json.loads(gbd_says(f"sweep {file} --json").out)
    assert json.loads(gbd_says("report results/study --json").out) == records
    table = gbd_says("report results/study").out
    assert all(words in table for words in ("clean-model ASR", "untriggered", "edges", "ld vs random"))
    rates = [100 * record["asr"] for record in records if record["attack"] == "ld"]
    assert re.search(rf"\bld +2 +†?{statistics.mean(rates):.1f} ± {statistics.stdev(rates):.1f}", table)
    written = {file.name for file in Path("results/study/report").rglob("*.*")}
    assert written >= {"summary.csv", "tables.tex", "report.html", "asr.pdf"}


def test_an_attack_is_saved_defended_and_exported(study, gbd_says):
    gbd_says(f"{RUN} --seeds 0-1 --save-attacks saved")
    file, other = Path("saved").iterdir()
    line = f"run --backdoor {file} {other} --defense subsample --epochs 2 --workers 1 --json"
    records = json.loads(gbd_says(line).out)
    assert [(record["attack"], record["defense"]) for record in records] == [("ld", "subsample")] * 2
    assert "poisoned.npz" in gbd_says(f"export {file} exported").out
    assert gbd.load("exported/poisoned.npz").edge_index.equal(gbd.attacks.load(file).data.edge_index)


def test_reproduce_takes_other_data_and_writes_a_report(study, gbd_says):
    gbd_says("reproduce ld-figure-1 --quick --dataset tiny.npz --epochs 1 --k 3,6 --workers 1 --out out")
    assert [record["seed"] for record in gbd.experiments.Folder("out").records()] == [30, 31] * 2
    assert "Figure 1" in Path("out/report/report.html").read_text(encoding="utf-8")


def test_the_demo_runs_both_studies_and_says_that_its_data_is_synthetic(gbd_says):
    out, err = gbd_says("demo --json")
    assert "synthetic" in err

    def mean_asr(**wanted):
        rates = [record["asr"] for record in json.loads(out) if wanted.items() <= record.items()]
        return sum(rates) / len(rates)

    assert mean_asr(attack="ld") > 0.5
    assert mean_asr(dataset="synthetic-citations", defense=None) > mean_asr(defense="mad") + 0.5
