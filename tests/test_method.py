import importlib
import sys
from typing import Literal

import pytest
from pydantic import Field

from gbd import memo, registry
from gbd.attacks import Attack
from gbd.defenses import Defense
from gbd.errors import SettingError
from gbd.method import Method
from gbd.provenance import code_fingerprint, user_modules
from gbd.tuning import Count


class Example(Method):
    name = "example"
    rate: float = Field(0.1, gt=0, le=1)
    patience: int | None = None
    budget: Count = None
    select: Literal["random", "confidence"] = "random"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 1.5}, "example: rate should be less than or equal to 1, not 1.5"),
        ({"rate": True}, "rate should be a number"),
        ({"patience": True}, "patience should be a number"),
        ({"budget": True}, "budget should be a number"),
        ({"rate": float("nan")}, "rate should be a finite number"),
        ({"rat": 1}, "no setting 'rat'; did you mean 'rate'"),
        ({"select": "Confidnce"}, "did you mean 'confidence'"),
        ({"select": "x"}, "choose from random, confidence"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    with pytest.raises(SettingError, match=message):
        Example(**settings)


@pytest.mark.parametrize(("kind", "base"), [("attack", Attack), ("defense", Defense)])
def test_the_registry_reads_what_importing_gives(kind, base):
    assert registry.entries(kind)
    for name, entry in registry.entries(kind).items():
        method = registry.find(kind, name.upper())
        assert issubclass(method, base)
        assert (method.label(), method.task, set(method.model_fields)) == (
            name,
            entry.task,
            set(entry.settings),
        )
        assert entry.summary
        assert all(entry.settings.values()), f"a setting of {name} has no help"


def test_nothing_is_remembered_outside_a_study():
    results = iter([{"call": 1}, {"call": 2}])
    assert [memo.remember("kind", {}, results.__next__)["call"] for _ in range(2)] == [1, 2]


def test_a_fingerprint_follows_the_modules_that_the_code_imports(tmp_path, monkeypatch):
    package = tmp_path / "users_lab"
    package.mkdir()
    files = {"__init__": "", "helper": "LIMIT = 1", "unrelated": ""}
    files["main"] = "import json\nclass Mine:\n    def limit(self):\n        from . import helper\n"
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)

    def fresh():
        sys.modules.pop("users_lab.main", None)
        return importlib.import_module("users_lab.main").Mine

    first = code_fingerprint(fresh())
    assert set(user_modules(fresh())) == {"users_lab", "users_lab.main", "users_lab.helper"}
    (package / "unrelated.py").write_text("OTHER = 2")
    assert code_fingerprint(fresh()) == first
    (package / "helper.py").write_text("LIMIT = 2")
    assert code_fingerprint(fresh()) != first


def test_closures_of_one_function_never_share_a_fingerprint():
    one, other = ((lambda width=width: width) for width in (1, 2))
    assert code_fingerprint(one) == code_fingerprint(one) != code_fingerprint(other)
