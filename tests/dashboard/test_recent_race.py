"""The demo's "Get a real race", when its download fails."""

from dataclasses import replace

import pytest

from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.state.downloads import RECENT_RACE


@pytest.mark.parametrize("stored_key", [None, RaceKey(2019, 1), RaceKey(2025, 1)])
def test_failure_is_shown_whatever_the_library_holds(open_tab, shared_state, internet, stored_key):
    if stored_key:
        shared_state.library.save_race(replace(build_demo_race(), key=stored_key))
    internet.faults["http"] = None
    page = open_tab(race="demo").send_action(race=RECENT_RACE, do="fetch")
    shared_state.downloads.jobs[RECENT_RACE].wait(60)
    page.send_action(do="tick")
    assert "cannot be reached" in page.text + page.viewer.notice
