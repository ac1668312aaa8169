"""Grid slots, pit-lane starts and withdrawals in entry lists."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lapcast.library.entries import (
    apply_official_grid,
    build_entry_list,
    find_untimed_drivers,
    find_withdrawn_drivers,
)
from lapcast.library.history import History
from lapcast.race.race import RaceKey


def get_grid_slots(race):
    return dict(zip(race.entries["driver"], race.grid, strict=True))


def list_pit_lane_starters(race):
    return race.entries.query("pit_lane == 1").sort_values("grid")["driver"].tolist()


def build_session(round_number, drivers, **columns):
    """Build the rows of a 2025 session. Every car is a McLaren unless `team_id` is given."""
    defaults = {
        "year": 2025,
        "round": round_number,
        "driver": drivers,
        "driver_id": [driver.lower() for driver in drivers],
        "team_id": "mclaren",
        "position": range(1, len(drivers) + 1),
    }
    return pd.DataFrame(defaults | columns)


def build_result(round_number, drivers, status="finished", **columns):
    return build_session(round_number, drivers, sprint=False, status=status, **columns)


def test_pit_lane_starters_follow_last_slot_in_qualifying_order():
    drivers = ["AAA", "BBB", "CCC", "DDD"]
    history = History(
        results=build_result(1, drivers, grid=[1, 4, 4, 3], pit_lane=[0, 1, 1, 0]),
        qualifying=build_session(1, drivers, position=[1, 4, 2, 3]),
    )
    entries = build_entry_list(RaceKey(2025, 1), history).set_index("driver")
    assert entries["grid"].to_dict() == {"AAA": 1, "BBB": 5, "CCC": 4, "DDD": 3}


def test_non_starter_takes_vacant_slot_or_is_withdrawn():
    drivers, key = ["AAA", "BBB", "CCC", "DDD"], RaceKey(2025, 1)
    statuses = ["finished", "finished", "not started", "not started"]
    history = History(
        results=build_result(1, drivers, grid=[2, 3, np.nan, np.nan], status=statuses),
        qualifying=build_session(1, drivers, position=[2, 3, 4, 1]),
    )
    entries = build_entry_list(key, history).set_index("driver")
    assert entries["grid"].to_dict() == {"AAA": 2, "BBB": 3, "DDD": 1}
    assert find_withdrawn_drivers(key, history) == {"CCC"}


def test_vacant_seat_goes_to_untimed_driver_with_most_points():
    team_ids = ["mclaren", "mclaren", "ferrari", "ferrari"]
    history = History(
        results=build_result(
            1, ["AAA", "BBB", "CCC", "DDD"], team_id=team_ids, points=[25, 18, 12, 15]
        ),
        qualifying=build_session(2, ["AAA", "BBB", "NEW"], team_id=team_ids[:3]),
    )
    assert find_untimed_drivers(RaceKey(2025, 2), history)["driver"].tolist() == ["DDD"]
    assert find_untimed_drivers(RaceKey(2025, 3), history).empty


def test_2022_spa_vacant_slot_stays_vacant_and_pit_lane_starters_come_last(load_real_race):
    race = load_real_race("2022-14")
    assert [get_grid_slots(race)[driver] for driver in ("VER", "GAS", "TSU")] == [14, 20, 21]
    assert list_pit_lane_starters(race) == ["GAS", "TSU"]


def test_2025_spain_withdrawn_car_is_not_entered(load_real_race, history):
    race = load_real_race("2025-9")
    assert sorted(race.grid) == list(range(1, 20))
    assert "STR" not in get_grid_slots(race)
    assert "STR" not in set(build_entry_list(RaceKey(2025, 9), history)["driver"])


def test_2021_monaco_non_starter_keeps_vacant_slot(load_real_race):
    slots = get_grid_slots(load_real_race("2021-5"))
    assert [slots["LEC"], slots["VER"]] == [1, 2]


def test_every_grand_prix_has_official_grid_slots(f1_data_directory, load_real_race):
    results = pd.read_parquet(f1_data_directory / "tables" / "results.parquet")
    results = results.dropna(subset="GridPosition").query("2018 <= Year <= 2025")
    for (year, round_number), rows in results.groupby(["Year", "Round"]):
        name = f"{year}-{round_number}"
        slots = get_grid_slots(load_real_race(name))
        assert rows["Driver"].map(slots).tolist() == rows["GridPosition"].tolist(), name


def test_2021_bahrain_pit_lane_start_is_inferred_from_first_lap(load_real_race, history):
    def remove_pit_lane_flags(table):
        return table.assign(grid=table["grid"].clip(upper=20), pit_lane=np.nan)

    race = load_real_race("2021-1")
    race = replace(race, entries=remove_pit_lane_flags(race.entries))
    history = replace(history, results=remove_pit_lane_flags(history.results))
    race = apply_official_grid(race, history)
    slots = get_grid_slots(race)
    assert (slots["VET"], slots["PER"], list_pit_lane_starters(race)) == (20, 21, ["PER"])
