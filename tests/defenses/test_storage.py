import pytest

import gbd
from gbd.archive import load_state, save_state
from gbd.data import synthetic
from gbd.defenses import Prune
from gbd.evaluation import prepare


@pytest.fixture
def saved(tmp_path):
    data, split = prepare(synthetic.citations(200, 30, 3, 600, 0.1, seed=0))
    guard = Prune().fit(data, split)
    guard.save(tmp_path / "guard")
    return guard, data, split, tmp_path / "guard"


def test_a_loaded_guard_filters_alike_and_holds_no_training_data(saved):
    guard, data, split, path = saved
    loaded = gbd.defenses.load(path)
    assert loaded.filter(data).num_edges < data.num_edges
    assert loaded.filter(data).edge_index.equal(guard.filter(data).edge_index)
    assert (loaded.defense, len(loaded.data)) == (guard.defense, 0)
    with pytest.raises(gbd.DataError, match="use filter"):
        loaded.sanitize(data, split)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"defense": "this:s"}, "import that class"), ({"settings": 3}, "not a complete guard")],
)
def test_a_file_that_names_other_code_or_is_damaged_is_refused(saved, change, message):
    path = saved[-1]
    save_state(path, load_state(path, "guard") | change, "guard")
    with pytest.raises(gbd.DataError, match=message):
        gbd.defenses.load(path)
