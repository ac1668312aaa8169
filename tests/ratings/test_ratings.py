"""The rating models, their storage and the `ratings` command."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest

from lapcast import ratings
from lapcast.evaluation.ratings_tables import PAPER_TOP_TEN, measure_parameter_recovery
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.ratings import as_of, fitting, load, paper, store
from lapcast.ratings.before_race import compute_pre_race_ratings
from lapcast.ratings.starts import build_starts_table, get_lineage_id, get_track_type
from lapcast.sources.jolpica import history as jolpica
from lapcast_dashboard.cli.main import main

TRUE_SKILL = {f"d{i}": skill for i, skill in enumerate(np.linspace(1.5, -1.5, 10))}


@cache
def build_synthetic_history(first_year=1950, last_year=1955, round_count=6):
    """Build results for ten drivers of known skill, who change teams every season."""
    rng = np.random.default_rng(first_year)
    races, results = [], []
    for year in range(first_year, last_year + 1):
        teams = rng.permutation(10) // 2
        for round_number in range(1, round_count + 1):
            circuit = "monaco" if round_number == 1 else "monza"
            races.append({"year": year, "round": round_number, "name": "GP", "circuit_id": circuit})
            pace = np.array(list(TRUE_SKILL.values())) + teams / 2 + rng.normal(0, 0.7, 10)
            results += [
                {
                    "year": year,
                    "round": round_number,
                    "sprint": False,
                    "driver_id": f"d{i}",
                    "team_id": f"t{teams[i]}",
                    "status": "finished",
                    "position": index + 1,
                }
                for index, i in enumerate(np.argsort(-pace))
            ]
    return History(pd.DataFrame(races), pd.DataFrame(results))


def run_ratings_command(tmp_path, *options):
    assert main(["ratings", *options, "--out", str(tmp_path / "out.csv")]) == 0
    return pd.read_csv(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("first_team", "second_team", "is_same_lineage"),
    [
        (("toleman", 1984), ("alpine", 2024), True),
        (("jordan", 1999), ("aston_martin", 2023), True),
        (("lotus-climax", 1963), ("team_lotus", 1978), True),
        (("bmw_sauber", 2008), ("alfa", 2021), True),
        (("alfa", 1950), ("alfa", 2021), False),
        (("renault", 1983), ("renault", 2005), False),
        (("mercedes", 1955), ("mercedes", 2014), False),
        (("team_lotus", 1978), ("lotus_f1", 2013), False),
    ],
)
def test_lineage_id_follows_renames_but_not_reused_names(first_team, second_team, is_same_lineage):
    assert (get_lineage_id(*first_team) == get_lineage_id(*second_team)) == is_same_lineage


def test_track_type_depends_on_year():
    types = [get_track_type(*race) for race in [("spa", 1966), ("spa", 2020), ("adelaide", 1990)]]
    assert types == ["temporary", "permanent", "street"]


def test_starts_exclude_indy_500_and_split_shared_car_weight(history):
    table = build_starts_table(history)
    assert table.loc[table["year"] <= 2014, "race"].nunique() == 905  # as in the paper
    assert set(table.loc[table["circuit_id"] == "indianapolis", "year"]) == set(range(2000, 2008))
    monaco = table[table["race"] == RaceKey(1956, 2).order]
    assert monaco.loc[monaco["driver_id"] == "fangio", "weight"].tolist() == [0.5, 0.5]
    assert monaco["weight"].sum() == monaco["car_count"].iloc[0] == 14


def test_fit_reproduces_paper_and_matches_shipped_ratings(history):
    table = fitting.prepare_starts(history, 2014)
    ranking = paper.fit_ranking(table)
    assert ranking["driver_id"][0] == "fangio"
    assert ranking["driver_id"][:12].isin(PAPER_TOP_TEN).sum() >= 8
    shares = paper.decompose_variance(paper.fit_model(table[table["year"] >= 1979]), {"all": []})
    assert shares.set_index("level")["share"]["car"] == pytest.approx(0.86, abs=0.03)
    shipped = store.load_shipped_ratings(store.PAPER_RATINGS_FILE_NAME).best()
    assert shipped["rating"].tolist() == pytest.approx(ranking["rating"].tolist(), abs=0.002)


def test_intervals_cover_simulated_effects():
    table = paper.add_model_columns(build_starts_table(build_synthetic_history(1980, 2009)))
    coverage = measure_parameter_recovery(table, 15).set_index("quantity")["95% coverage"]
    assert 0.92 < coverage["team-year effects"] < 0.98
    assert coverage.min() > 0.7


def test_pre_race_ratings_do_not_depend_on_later_results():
    history, key = build_synthetic_history(2015, 2020), RaceKey(2019, 4)
    expected = compute_pre_race_ratings(build_starts_table(history.select_before(key)), [key])
    pd.testing.assert_frame_equal(
        compute_pre_race_ratings(build_starts_table(history), [key]), expected
    )
    drivers = expected[expected["part"] == "driver"].set_index("id")["rating"]
    assert drivers.corr(pd.Series(TRUE_SKILL)) > 0.9


def test_shipped_pre_race_ratings_match_fit_on_earlier_races(history):
    key = RaceKey(2023, 9)
    entries = history.get_result(key)
    expected = as_of(
        key,
        entries,
        compute_pre_race_ratings(build_starts_table(history.select_before(key)), [key]),
    )
    pd.testing.assert_frame_equal(as_of(key, entries), expected, atol=0.005, rtol=0)


def test_as_of_handles_newcomers_sprints_and_future_races():
    entries = pd.DataFrame({"driver_id": ["max_verstappen", "new"], "team_id": ["red_bull", "new"]})
    for key in (RaceKey(2023, 4), RaceKey(2040, 1)):
        entry_ratings = as_of(key, entries)
        assert (entry_ratings.loc[0] > entry_ratings.loc[1])[["driver_rating", "car_rating"]].all()
        assert entry_ratings["car_sd"][0] < entry_ratings["car_sd"][1]
    assert as_of(RaceKey(2023, 4, True), entries).equals(as_of(RaceKey(2023, 4), entries))
    assert as_of(RaceKey(2012, 1), entries).nunique().eq(1).all()


def test_empty_library_uses_shipped_rankings(tmp_path, capsys):
    latest = run_ratings_command(tmp_path)
    assert latest["rating"].is_monotonic_decreasing
    assert latest.equals(run_ratings_command(tmp_path, "--until", "2100"))
    assert run_ratings_command(tmp_path, "--until", "2014")["last_year"].max() == 2014
    assert main(["ratings"]) == 0
    assert "Juan Manuel Fangio" in capsys.readouterr().out


def test_until_requires_every_earlier_season(capsys):
    Library().add_history(build_synthetic_history())
    assert main(["ratings", "--until", "1990"]) == 1
    error = capsys.readouterr().err
    assert "1956" in error
    assert "--refit" in error


@pytest.mark.parametrize("last_season", [1950, 1954])
def test_until_refits_on_library_history(tmp_path, last_season):
    Library().add_history(build_synthetic_history())
    table = run_ratings_command(tmp_path, "--until", str(last_season))
    assert set(table["last_year"]) == {last_season}
    expected = paper.fit_ranking(fitting.prepare_starts(build_synthetic_history(1950, last_season)))
    assert table["rating"].tolist() == pytest.approx(expected["rating"].tolist(), abs=1e-4)


def test_refit_fetches_missing_seasons_and_overrides_shipped_ratings(tmp_path, monkeypatch):
    current_year = datetime.now(UTC).year
    full_history, requested_years = build_synthetic_history(1950, current_year, 3), []

    def fetch_history(years, library, progress):
        requested_years.extend(years)
        library.add_history(full_history)

    Library().add_history(
        replace(
            build_synthetic_history(1950, 1955, 3),
            results=build_synthetic_history(1950, 1954, 3).results[:-10],
        )
    )
    monkeypatch.setattr(jolpica, "fetch_history", fetch_history)
    monkeypatch.setattr(fitting, "FIRST_TIMED_SEASON", current_year)
    older = replace(store.load_shipped_ratings(), last_race=RaceKey(2000, 1))
    monkeypatch.setattr(store, "load_shipped_ratings", lambda: older)
    assert run_ratings_command(tmp_path, "--refit")["driver_id"].tolist() == list(TRUE_SKILL)
    assert requested_years == list(range(1954, current_year + 1))
    refitted = load(Library())
    assert refitted.last_race == RaceKey(current_year, 3)
    assert refitted.shares["share"].between(0, 1).all()
    assert refitted.grid["driver_rating"].corr(refitted.grid["driver_id"].map(TRUE_SKILL)) > 0.9


def test_newer_shipped_ratings_override_stale_refit():
    replace(store.load_shipped_ratings(), last_race=RaceKey(2020, 1)).write_file(
        Library().home / ratings.RATINGS_FILE_NAME
    )
    assert load(Library()) is store.load_shipped_ratings()


def test_corrupt_refit_error_includes_hint(capsys):
    Library().home.mkdir()
    (Library().home / ratings.RATINGS_FILE_NAME).write_text("half a file")
    assert main(["ratings"]) == 1
    assert "--refit" in capsys.readouterr().err
