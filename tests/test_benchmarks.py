"""Every public operation has a benchmark. Nothing is timed here."""

import inspect
import pkgutil

import pytest

import benchmarks
import gbd
from benchmarks import attacks, commands, defenses, kernels, overview
from benchmarks.harness import Command
from benchmarks.table import comparisons
from gbd.cli.arguments import _COMMANDS
from gbd.methods import registry

ALL = [each for module in pkgutil.iter_modules(benchmarks.__path__) for each in comparisons(module.name)]
TIMED = {each.operation for each in ALL if each.inputs}


def functions(home, prefix=""):
    return {prefix + name for name in home.__all__ if inspect.isfunction(getattr(home, name))}


def test_every_function_kernel_and_conversion_has_a_benchmark():
    conversions = {
        f"{kind.__name__}.{name}"
        for kind in (gbd.GraphSet, gbd.NodeGraph)
        for name in vars(kind)
        if name.startswith(("from_", "to_"))
    }
    public = functions(gbd) | functions(gbd.kernels, "kernels.") | conversions
    public |= functions(gbd.attacks, "attacks.") | functions(gbd.defenses, "defenses.")
    assert public - TIMED == {"set_num_threads"}


@pytest.mark.parametrize(
    ("kind", "comparison"), [("attack", attacks.Attacks), ("defense", defenses.Defenses)]
)
def test_every_method_has_a_benchmark(kind, comparison):
    timed = {attacks.method_of(kind, case)[0].name for case in comparison.inputs}
    assert timed == set(registry.entries(kind))


def test_every_command_has_a_benchmark():
    assert {line.split()[0] for line in commands.Commands.inputs} == {*_COMMANDS, "--help"}


def test_the_overview_shows_benchmarks_that_exist():
    for comparison, names in overview.ROWS.items():
        assert set(names) <= set(comparison.inputs)


def test_a_kernel_and_its_peers_give_one_result():
    calls = kernels.Cutoff.prepare("10,556 scores")
    assert float(calls["gbd"]()) == float(calls["numpy"]()) == float(calls["torch"]()[0])


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(RuntimeError, match="ended with status 3"):
        Command(["-IS", "-c", "raise SystemExit(3)"])()
