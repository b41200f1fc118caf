"""Runs a page's fenced blocks in order, in the current folder.

python   run, sharing one namespace      toml     saved as study.toml, and checked as a study
py       for a GPU or for Slurm          console  a command after "$ ", and its exact output
sh       see `_shell`                    text     not code
"""

import argparse
import contextlib
import io
import re
import runpy
import shlex
import subprocess
from functools import partial
from glob import glob
from pathlib import Path

import pytest
import torch

import gbd
from gbd.cli import main
from gbd.data import synthetic

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_USERS_DATA = ("my-data", "path/to/your/data")
# Installs, test runs and cluster submission.
_ONLY_PARSED = re.compile(
    r"(\S*/)?(pip|pytest|git|dask|asv|cibuildwheel|ruff|mypy)\b"
    r"|python3? -m (venv|pip|build)|(bash )?\.ci/|\. |source "
)


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """A folder of small synthetic sets under the names of the real ones."""
    folder = tmp_path_factory.mktemp("stand-ins")
    molecules, citations = synthetic.molecules(200, seed=0), synthetic.citations(1500, features=40)
    sets = dict.fromkeys(["NCI1", "NCI109", "Mutagenicity", "MUTAG", "DD", "IMDB-BINARY"], molecules)
    sets |= dict.fromkeys(["Cora", "PubMed", "Computers", "Flickr", "ogbn-arxiv"], citations)
    many = synthetic.molecules(600, seed=0)
    sets["ENZYMES"] = gbd.GraphSet.from_edges(
        many.edge_index, many.node_offsets, x=many.x, y=torch.arange(600) % 6
    )
    for name, data in sets.items():
        gbd.save(data.replace(name=name), folder / f"{name}.npz")
    return folder


def run_all(page):
    namespace = {"__name__": "page"}
    for language, source in BLOCK.findall(page):
        if language == "python":
            exec(source, namespace)
        elif language == "py":
            _fragment(source)
        elif language == "toml":
            Path("study.toml").write_text(source, "utf-8")
            _gbd(["sweep", "study.toml", "--dry-run"])
        elif language == "console":
            for command, shown in re.findall(r"^\$ gbd (.*)\n((?:(?!\$ ).*\n)*)", source, re.MULTILINE):
                assert _gbd(shlex.split(command), statuses=(0, 1, 2)) == shown
        elif language == "sh":
            subprocess.run(["bash", "-n"], input=source, text=True, check=True)
            for line in source.replace("\\\n", " ").splitlines():
                for command in line.split("&&"):
                    words = shlex.split(command, comments=True)
                    _shell([each for word in words for each in ("*" in word and glob(word)) or [word]])
        else:
            assert language == "text", f"a block needs one of the languages above:\n{source}"


def _fragment(source):
    """Without a GPU the processor stands in. Nothing is submitted to Slurm."""
    code = compile(source if torch.cuda.is_available() else source.replace('"cuda"', '"cpu"'), "page", "exec")
    if "SLURMCluster" not in source:
        exec(code, {"gbd": gbd})


def _shell(words):
    while words and re.match(r"\w+=", words[0]):
        words = words[1:]
    if not words:
        return
    if _ONLY_PARSED.match(" ".join(words)):
        assert all((ROOT / word).exists() for word in words if word.startswith(".ci/"))
    elif Path(words[0]).name == "gbd":
        _command(words[1:])
    else:
        assert words[0] == "python", f"no test knows how to run {words[0]}"
        _script(words[1:])


def _command(words):
    """A study is checked as written, and runs for two epochs if it leaves files that later lines may read."""
    if words[0] in ("run", "sweep", "reproduce"):
        _gbd([*words, "--dry-run"])
        if (
            words[0] != "reproduce"
            and {"--out", "--save-attacks"} & set(words)
            and "--scheduler" not in words
        ):
            _gbd([*words, *([] if "--epochs" in words else ["--epochs", "2"]), "--workers", "1"])
    elif words[0] == "demo":  # which test_commands.py runs
        gbd.cli.arguments.parse(words)
    else:
        for path in map(Path, set(words) & set(_USERS_DATA)):
            if not path.exists():
                gbd.save(gbd.load("Cora"), path, "csv")
        _gbd(words, statuses=(0, 1))


def _gbd(words, statuses=(0,)):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        try:
            status = main(words)
        except SystemExit as help_shown:
            status = help_shown.code
    assert status in statuses, f"gbd {' '.join(words)}\n{output.getvalue()}"
    return output.getvalue()


class _ParsedError(Exception):
    pass


def _script(words):
    """Benchmarks take hours and the pages' scripts write to docs/, so each stops at its parsed arguments."""
    if words[0] == "-m":
        module, arguments = ROOT / words[1].replace(".", "/"), words[2:]
        file = module / "__main__.py" if module.is_dir() else module.with_suffix(".py")
        run, folder = partial(runpy.run_module, words[1]), ROOT
    else:
        file, arguments = ROOT / words[0], words[1:]
        run, folder = partial(runpy.run_path, str(file)), file.parent
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, arguments)
        raise _ParsedError

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        if "parse_args()" in file.read_text("utf-8"):
            with pytest.raises(_ParsedError):
                run(run_name="__main__")
        else:
            run()  # imported only; test_examples.py runs the examples
