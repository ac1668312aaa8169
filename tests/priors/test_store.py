"""Stored evidence, its updates, and the priors that are computed from it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors import Priors, gather, ranking, store, update_priors
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.evidence import (
    LAPS,
    QUALIFYING,
    RESULT,
    Evidence,
    encode_session_id,
    get_first_session_id,
)
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast.training.fit_priors import write_priors


def write_truncated_evidence(end_session_id, model_directory):
    """Write the shipped evidence before `end_session_id` to `model_directory`, and return that."""
    evidence = store.load_shipped_evidence()
    evidence.drop_sessions(
        session_id for session_id in evidence.session_ids if session_id >= end_session_id
    ).write_file(model_directory / store.PRIORS_FILE_NAME)
    return model_directory


def build_posterior_table(priors, key, entries, history):
    """Return the pace posterior as a table with one row per entry."""
    posterior = priors.estimate_pace_posterior(key, entries, history)
    qualifying_sd, race_sd = np.sqrt(posterior.covariance.diagonal()).reshape(2, -1)
    return pd.DataFrame(
        {
            "race_pace": posterior.race_pace,
            "race_pace_sd": race_sd,
            "qualifying_pace": posterior.qualifying_pace,
            "qualifying_pace_sd": qualifying_sd,
            "p_retire": posterior.retirement_probability,
            "hazard_sd": posterior.hazard_sd,
        }
    )


def select_seasons(history, first_year, last_year):
    years = f"{first_year} <= year <= {last_year}"
    return History(history.calendar, history.results.query(years), history.qualifying.query(years))


@pytest.mark.parametrize("name", ["2019-7", "2022-1", "2024-5-sprint", "2025-8"])
def test_shipped_priors_do_not_depend_on_later_sessions(name, load_real_race, history, tmp_path):
    race = load_real_race(name)
    truncated_priors = Priors(
        Library(), write_truncated_evidence(encode_session_id(race.key, LAPS), tmp_path)
    )
    full_priors = Priors(Library())
    assert truncated_priors.estimate_circuit_prior(
        race.key, race.circuit_id
    ) == full_priors.estimate_circuit_prior(race.key, race.circuit_id)
    actual = build_posterior_table(
        truncated_priors, race.key, race.entries, history.select_before(race.key)
    )
    assert actual.equals(build_posterior_table(full_priors, race.key, race.entries, history))


def test_shipped_evidence_depends_only_on_its_own_session(load_real_race, history):
    library = Library()
    library.save_race(load_real_race("2024-1"))
    query = "year == 2024 and round == 1"
    library.add_history(
        History(results=history.results.query(query), qualifying=history.qualifying.query(query))
    )
    measured = gather.collect_library_evidence(library, Evidence())
    shipped = store.load_shipped_evidence().drop_sessions(
        store.load_shipped_evidence().session_ids - measured.session_ids
    )
    assert len(measured.session_ids) == 3
    assert np.allclose(measured.pace["gap"], shipped.pace["gap"], atol=2e-3)
    assert np.allclose(measured.measures["value"], shipped.measures["value"], atol=2e-4)


def test_ranking_weights_use_earlier_seasons_only(history, tmp_path):
    for last_year in (2010, 2011):
        library = Library(tmp_path / str(last_year))
        library.add_history(select_seasons(history, 2008, last_year))
        write_priors(library, library.home / "models")
        fitted = ranking.load_weights(library.home / "models", 2011)
        assert np.allclose(fitted, ranking.load_weights(store.MODEL_DIRECTORY, 2011), atol=2e-3)


def test_update_adds_new_race_without_earlier_laps(load_real_race, history, tmp_path):
    new_race, next_race = load_real_race("2024-1"), load_real_race("2024-2")
    model_directory = write_truncated_evidence(get_first_session_id(new_race.key), tmp_path)
    library = Library()
    library.save_race(new_race)
    library.add_history(select_seasons(history, 2024, 2024).select_before(next_race.key))
    stale = Priors(library, model_directory).estimate_circuit_prior(next_race.key, "bahrain")
    update_priors(library, model_directory=model_directory)
    updated, full = Priors(library, model_directory), Priors(Library(tmp_path / "none"))
    assert updated.estimate_circuit_prior(next_race.key, "bahrain").wear != stale.wear
    pd.testing.assert_frame_equal(
        *(
            build_posterior_table(priors, next_race.key, next_race.entries, History())
            for priors in (updated, full)
        ),
        atol=2e-3,
    )
    mtime_ns = (library.home / store.PRIORS_FILE_NAME).stat().st_mtime_ns
    update_priors(library, model_directory=model_directory)
    assert (library.home / store.PRIORS_FILE_NAME).stat().st_mtime_ns == mtime_ns


def test_update_writes_no_file_without_new_sessions(load_real_race):
    library = Library()
    library.save_race(load_real_race("2024-1"))
    update_priors(library)
    assert not (library.home / store.PRIORS_FILE_NAME).exists()


def test_qualifying_in_history_is_used_without_update(load_real_race, history, tmp_path):
    race = load_real_race("2024-8")
    truncated_priors = Priors(
        Library(), write_truncated_evidence(get_first_session_id(race.key), tmp_path)
    )
    expected = build_posterior_table(Priors(Library()), race.key, race.entries, history)
    pd.testing.assert_frame_equal(
        build_posterior_table(truncated_priors, race.key, race.entries, history),
        expected,
        atol=2e-3,
    )


def test_posterior_is_independent_of_call_order(load_real_race, history):
    priors, race = Priors(Library()), load_real_race("2023-10")
    expected = build_posterior_table(priors, race.key, race.entries, history)
    for other in map(load_real_race, ("2023-15", "2023-4")):
        build_posterior_table(priors, other.key, other.entries, history)
    assert expected.equals(build_posterior_table(priors, race.key, race.entries, history))


def test_newcomers_are_slower_and_more_uncertain(load_real_race):
    entries = load_real_race("2025-24").entries.assign(grid=np.nan)
    entries.loc[0, ["driver_id", "team_id"]] = "nobody", "new_team"
    table = build_posterior_table(Priors(Library()), RaceKey(2027, 1), entries, History())
    assert table["race_pace"][0] > 0.5
    assert table["race_pace_sd"].argmax() == 0


def test_pace_follows_grid_without_history():
    race = build_demo_race()
    entries_without_ids = replace(race, entries=race.entries[["driver", "grid"]]).entries
    table = build_posterior_table(Priors(Library()), race.key, entries_without_ids, History())
    assert np.corrcoef(table["race_pace"], entries_without_ids["grid"])[0, 1] > 0.99


def test_circuit_priors_match_known_characteristics():
    priors, key = Priors(Library()), RaceKey(2025, 1)
    monaco, bahrain, singapore = (
        priors.estimate_circuit_prior(key, circuit_id)
        for circuit_id in ("monaco", "bahrain", "marina_bay")
    )
    assert monaco.passing_difficulty > 4 * bahrain.passing_difficulty
    assert bahrain.stops > 2 > monaco.stops and bahrain.wear > 2 * monaco.wear
    assert singapore.pit_loss > 26


@pytest.mark.parametrize("year", [1950, 2018, 2027, 2100])
def test_unknown_circuit_prior_is_near_defaults(year):
    circuit = Priors(Library()).estimate_circuit_prior(RaceKey(year, 1), "atlantis")
    assert vars(circuit) == pytest.approx(vars(CircuitPrior()), rel=0.7)


def test_circuit_prior_does_not_import_scipy():
    code = (
        "import sys; from lapcast.library import Library; from lapcast.priors import Priors;"
        "from lapcast.race.race import RaceKey;"
        "Priors(Library()).estimate_circuit_prior(RaceKey(2025, 8), 'monaco');"
        "print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_corrupt_evidence_error_includes_hint(tmp_path):
    (tmp_path / store.PRIORS_FILE_NAME).write_text("not a zip")
    with pytest.raises(LapcastError, match="Delete it"):
        Priors(Library(tmp_path)).estimate_circuit_prior(RaceKey(2025, 1), "monaco")


def test_update_measures_every_session_of_a_synthetic_weekend():
    key, library = RaceKey(2040, 1), Library()
    race = replace(build_demo_race(), key=key)
    rows = race.entries[["driver", "driver_id", "team_id"]].assign(
        year=key.year, round=key.round, position=race.entries["grid"]
    )
    results = rows.assign(sprint=False, status="finished", laps=race.distance)
    qualifying = rows.assign(q1=90 + rows["position"] / 10)
    library.save_race(race)
    library.add_history(History(results=results, qualifying=qualifying))
    update_priors(library)
    new_ids = Priors(library).evidence.session_ids - store.load_shipped_evidence().session_ids
    assert new_ids == {encode_session_id(key, kind) for kind in (QUALIFYING, LAPS, RESULT)}
