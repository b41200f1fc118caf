"""What each command takes. The options for attacks and defenses come from the registry."""

import argparse
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from gbd import registry
from gbd.errors import SettingError
from gbd.experiments import options

_RESERVED = ("help", "json", "traceback", "quick", "dry_run")
_TEXTS = ("seeds", "out", "scheduler", "save_attacks")
_PATHS = ("dataset", "backdoor")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        self.flags: list[str] = []

    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message}; see {self.prog} --help")

    def option(self, key: str, text: str, group: Any = None, **settings: Any) -> None:
        self.flags.append(f"--{key.replace('_', '-')}")
        shown = text if text == argparse.SUPPRESS else text.replace("%", "%%")
        (group or self).add_argument(self.flags[-1], help=shown, **settings)

    def study_keys(self, title: str, keys: Mapping[str, str], shown: bool = True) -> None:
        """Options that become keys of the study. One that is repeated, or has commas, is an axis."""
        group = self.add_argument_group(title) if shown else None
        for key, text in keys.items():
            bare = {"nargs": "?", "const": "true"} if key in options.EVALUATION else {}
            settings = {"dest": f"study.{key}", "metavar": "X", "action": "append", **bare}
            self.option(key, text if shown else argparse.SUPPRESS, group, **settings)


def parse(words: list[str]) -> argparse.Namespace:
    """The arguments, with `.command`, and with the keys of a study in `.config`."""
    if not words or words[0] not in _COMMANDS:
        _answer_without_command(words)
    summary, declare = _COMMANDS[words[0]]
    parser = _Parser(prog=f"gbd {words[0]}", description=summary)
    parser.option("json", "Print only JSON.", action="store_true")
    parser.option("traceback", "Show where an error arose.", action="store_true")
    declare(parser)
    arguments, rest = parser.parse_known_args(words[1:])
    unknown = dict.fromkeys(word.partition("=")[0] for word in rest if re.match("--?[a-zA-Z]", word))
    if unknown and _may_use_own_classes(arguments):  # their settings are known only once they are imported
        parser.study_keys("", {flag.lstrip("-"): "" for flag in unknown}, shown=False)
        arguments, rest = parser.parse_known_args(words[1:])
    elif unknown:
        flag = next(iter(unknown))
        hint = registry.suggestion(flag, parser.flags)
        raise SettingError(
            f"unknown option {flag}{hint if 'did you' in hint else f'; see {parser.prog} --help'}"
        )
    if rest:
        parser.error(f"unexpected argument {rest[0]!r}")
    given = {key[6:]: texts for key, texts in vars(arguments).items() if key.startswith("study.") and texts}
    arguments.command = words[0]
    arguments.config = {key: _value(key, texts) for key, texts in given.items()}
    _check_names(arguments.config)
    return arguments


def _answer_without_command(words: list[str]) -> NoReturn:
    if words[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"gbd {version('graph-backdoor')}")
    elif words[:1] in ([], ["-h"], ["--help"]):
        print("usage: gbd COMMAND [options]\n\nBackdoor attacks and defenses for graph neural networks.\n")
        print(*(f"  {name:<11}{summary}" for name, (summary, _) in _COMMANDS.items()), sep="\n")
        print("\n`gbd COMMAND --help` lists a command's options, and `gbd --version` gives the version.")
    else:
        raise SettingError(f"unknown command {words[0]!r}{registry.suggestion(words[0], _COMMANDS)}")
    raise SystemExit(0)


def _may_use_own_classes(arguments: argparse.Namespace) -> bool:
    names = [name for role in options.ROLES for name in getattr(arguments, f"study.{role}", None) or []]
    return any(":" in name for name in names)


def _value(key: str, texts: list[str]) -> Any:
    def parts(text: str) -> list[Any]:
        if key in _TEXTS or (key in _PATHS and os.path.exists(text)):
            return [text]
        pieces = [piece.strip() for piece in text.split(",")]
        return pieces if key in options.STUDY else [_number_or_text(piece) for piece in pieces]

    values = [value for text in texts for value in parts(text)]
    return values[0] if len(values) == 1 else values


def _number_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, int | float) else text


def _check_names(config: Mapping[str, Any]) -> None:
    """Refuse a misspelt method now, without the wait for torch."""
    for role in options.ROLES:
        names = config.get(role, [])
        for name in [names] if isinstance(names, str) else names:
            if ":" not in name and (role, name.lower()) != ("defense", "none"):
                registry.entry(role, name)


def _study(parser: _Parser, shown: bool) -> None:
    parser.option("dry_run", "List the runs, and run none.", action="store_true")
    parser.study_keys(
        "what to run; commas make a list, as in --k 3,5", options.STUDY | options.LOADING, shown
    )
    parser.study_keys("where and how", options.RUNNER)
    settings = {role: options.method_settings(role) for role in options.ROLES}
    for role, other in zip(options.ROLES, reversed(options.ROLES), strict=True):
        general = [key for key in settings[role] if key in (*options.GENERAL, *options.RUNNER, *_RESERVED)]
        clashing = [*general, *(key for key in settings[role] if key in settings[other])]
        spelt = {f"{role}_{key}" if key in clashing else key: text for key, text in settings[role].items()}
        parser.study_keys(f"settings of the {role}", spelt, shown)
        parser.study_keys("", {f"{role}_{key}": "" for key in settings[role] if key not in clashing}, False)
    shared = [key for key in settings["attack"] if key in settings["defense"] and key not in options.GENERAL]
    parser.study_keys("", dict.fromkeys(shared, ""), shown=False)
    parser.study_keys("training and evaluation", options.TRAINING | options.EVALUATION, shown)


def _run(parser: _Parser) -> None:
    parser.usage = "gbd run --dataset NAME --attack NAME [--defense NAME] [options]"
    _study(parser, shown=True)
    lists = [
        "\n".join([f"{role}s:", *(f"  {each.name:<14}{each.task:<7}{each.summary}" for each in entries)])
        for role in options.ROLES
        for entries in [registry.entries(role).values()]
    ]
    parser.epilog = "\n\n".join(lists)


def _sweep(parser: _Parser) -> None:
    parser.add_argument("file", metavar="STUDY.toml", help="Its keys are the options of gbd run.")
    _study(parser, shown=False)
    parser.epilog = "Any option of gbd run replaces the file's key. --out is results/STUDY by default."


def _reproduce(parser: _Parser) -> None:
    parser.add_argument("preset", metavar="PRESET", nargs="?", help="Leave it out to list the presets.")
    parser.option("quick", "Run fewer seeds.", action="store_true")
    _study(parser, shown=False)
    parser.epilog = "Any option of gbd run replaces the preset's key. --out is results/PRESET by default."


def _info(parser: _Parser) -> None:
    parser.add_argument("data", metavar="DATA", help=options.STUDY["dataset"])
    for key, text in options.LOADING.items():
        parser.option(key, text, metavar="X")


def _audit(parser: _Parser) -> None:
    _info(parser)
    parser.option("clean", "Write a cleaned copy here, and its changes to OUT.removed.csv.", metavar="OUT")
    parser.option("format", "Its format. Default: npz for .npz, else csv.", choices=["npz", "csv", "tu"])
    parser.option("out", "A folder for an HTML page, all scores, the suspects and the guard.", metavar="DIR")
    parser.option("seed", "The seed of the audit's random draws. Default: 0.", type=int, default=0)
    parser.epilog = "The exit status is 1 if the data is suspicious, 0 for no evidence, and 2 for an error."


def _report(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="The folder that a sweep wrote.")
    parser.option("out", "Where the files go. Default: DIR/report.", metavar="DIR")
    parser.option("plots", "The format of the plots' files.", choices=["pdf", "png", "svg"], default="pdf")


def _export(parser: _Parser) -> None:
    parser.add_argument("file", metavar="SAVED", help="An attack that --save-attacks wrote.")
    parser.add_argument("out", metavar="DIR", help="A new folder.")
    parser.option(
        "format", "The format of the data. Default: npz.", choices=["npz", "csv", "tu"], default="npz"
    )
    parser.option("attack", "The class that made it, as module:Class, if it is your own.", metavar="X")


def _demo(parser: _Parser) -> None:
    parser.option("out", "A folder to keep the records and a report in.", metavar="DIR")


_COMMANDS: dict[str, tuple[str, Callable[[_Parser], None]]] = {
    "demo": ("Run a graph study and a node study on synthetic data, offline.", _demo),
    "info": ("Describe a data set.", _info),
    "audit": ("Say whether a data set is poisoned, and which parts.", _audit),
    "run": ("Run an attack, and a defense if you name one.", _run),
    "sweep": ("Run the study in a TOML file, or what is left of it.", _sweep),
    "reproduce": ("Run a paper's study, and report it beside the published figures.", _reproduce),
    "report": ("Print a study's table, and write CSV, LaTeX, plots and an HTML page.", _report),
    "export": ("Write a saved attack's data for another tool.", _export),
}
