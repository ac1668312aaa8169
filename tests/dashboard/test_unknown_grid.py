"""With no known grid, nothing states a starting position."""

import re
from dataclasses import replace

import numpy as np
import pytest

from lapcast.explanation.narrator import Narrator
from lapcast.explanation.story import RaceReport
from lapcast_dashboard import report
from tests.dashboard.conftest import HtmlTextParser


def remove_grid(race):
    return replace(race, entries=race.entries.assign(grid=np.nan, pit_lane=np.nan))


@pytest.mark.parametrize("name", ["2025-2-sprint", "2025-19-sprint", "2024-8"])
def test_sentences_omit_an_unknown_starting_position(load_real_race, forecaster, name):
    race = remove_grid(load_real_race(name))
    race = race.truncate_at(race.get_lap_timestamp(3))
    table = forecaster.forecast_laps(race)
    narrator = Narrator(race, table)
    first_lap, later = (" ".join(narrator.build_table(0, lap)["sentence"]) for lap in (1, 3))
    assert "ends lap 1 in P" in first_lap
    assert not re.search(r"from P\d+ to P\d+ on lap 1\b|Pnan", first_lap)
    assert not re.search(r"at the start|\bnan\b|Pnan", later)


def test_report_before_the_first_lap_has_a_favourite_and_no_positions(load_real_race, forecaster):
    race = remove_grid(load_real_race("2025-2-sprint"))
    race = race.truncate_at(race.start)
    race_report = RaceReport(race, forecaster.forecast_laps(race), forecaster)
    rows = race_report.to_dict()["result"]
    assert {row["position"] for row in rows} == {None}
    assert rows[0]["points"] == max(row["points"] for row in rows)
    assert "is the favourite" in " ".join(HtmlTextParser(report.render_report(race_report)).words)


def test_driver_card_omits_an_unknown_starting_position(load_real_race, shared_state, open_tab):
    shared_state.library.save_race(remove_grid(load_real_race("2025-2-sprint")))
    text = open_tab(page="replay", race="2025-2-sprint", lap="0", driver="PIA").text
    assert "Starting position not known" in text
    assert "Starts P" not in text
