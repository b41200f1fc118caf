import pytest
from scipy import stats

from gbd.data.synthetic import molecules
from gbd.experiments import Sweep, presets, sweep
from gbd.report import Report
from gbd.report.estimates import estimate
from studies.long_distance.__main__ import read_tables
from studies.long_distance.claims import Claim

PARTS = presets.find("long-distance").parts


def test_the_stored_runs_cover_every_preset_and_published_cell(real_data):
    tables = read_tables()
    for preset in PARTS:
        rows = tables[preset.name].rows
        assert all(sorted(record["seed"] for record in row.records) == [*range(30, 40)] for row in rows)
        assert len(rows) == len(Sweep(preset, seeds=30).work())
        assert sum(bool(row.published) for row in rows) == len(preset.published)


def test_claims_get_t_tests_with_holms_correction():
    samples = {"up": [3, 4, 5, 4], "flat": [-1, 2, 0, 1], "down": [-3, -4, -2, -4]}
    claim = Claim("", table=None, lines={}, columns={})
    claim.differences = {name: estimate(values) for name, values in samples.items()}
    raw = {name: stats.ttest_1samp(values, 0).pvalue for name, values in samples.items()}
    expected = {"up": 3 * raw["up"], "down": 2 * raw["down"], "flat": raw["flat"]}
    assert claim.p_values() == pytest.approx(expected)
    assert claim.verdicts() == {"up": "holds", "flat": "not shown", "down": "reversed"}


def test_the_quick_mode_runs_two_seeds_of_a_preset():
    small = {"dataset": molecules(60), "epochs": 1, "surrogate_epochs": 1, "model": "gcn", "workers": 1}
    results = sweep(presets.find("ld-figure-5"), quick=True, progress=False, **small)
    (table,) = Report(results).tables
    assert [[record["seed"] for record in row.records] for row in table.rows] == [[30, 31]] * 5
