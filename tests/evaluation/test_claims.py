"""The claim checker: its independence, the faults that it catches, and real races' sentences."""

import subprocess
import sys

import pandas as pd
import pytest

from lapcast.evaluation.claims.__main__ import check_race, format_findings
from lapcast.evaluation.claims.checker import Sentence, check_sentence
from lapcast.evaluation.claims.tables import RaceTables

LAP_COUNT = 12
RACE_END_SECONDS = 2000.0
MAX_CONTRADICTED_SHARE = 0.005
# Each car's usual lap time, and the seconds added to single laps.
LAP_SECONDS = {"AAA": 90.0, "BBB": 90.5, "CCC": 91.0, "DDD": 92.0}
ADDED_SECONDS = {("AAA", 3): 3.2, ("CCC", 5): 12.0, ("BBB", 7): 22.0}
STOP_LAPS = {"BBB": 6}
LAST_LAPS = {"DDD": 8}


def build_laps():
    """BBB passes AAA on lap 3 and stops on lap 6, CCC spins on lap 5, DDD retires on lap 9."""
    rows = []
    for number, (driver, lap_seconds) in enumerate(LAP_SECONDS.items(), 1):
        start, stop_lap = 0.0, STOP_LAPS.get(driver, LAP_COUNT + 1)
        for lap in range(1, LAST_LAPS.get(driver, LAP_COUNT) + 1):
            lap_time = lap_seconds + ADDED_SECONDS.get((driver, lap), 0)
            end = start + lap_time
            times = {
                "LapStartTime": start,
                "Time": end,
                "LapTime": lap_time,
                "Sector1SessionTime": end - 60,
                "Sector2SessionTime": end - 30,
                "Sector1Time": lap_time - 60,
                "Sector2Time": 30,
                "Sector3Time": 30,
                "PitInTime": end - 2 if lap == stop_lap else None,
                "PitOutTime": start + 21.5 if lap == stop_lap + 1 else None,
            }
            rows.append(
                {
                    "Driver": driver,
                    "DriverNumber": str(number),
                    "LapNumber": lap,
                    "Compound": "HARD" if lap > stop_lap else "MEDIUM",
                    "TyreLife": lap - stop_lap if lap > stop_lap else lap,
                    "FastF1Generated": False,
                    **{name: pd.to_timedelta(time, unit="s") for name, time in times.items()},
                }
            )
            start = end
    return pd.DataFrame(rows).astype(dict.fromkeys(times, "timedelta64[ns]"))


@pytest.fixture(scope="module")
def tables():
    messages = [
        (400, 5, "CAR 3 (CCC) SPUN AND CONTINUED"),
        (410, 5, "TURN 4 INCIDENT INVOLVING CARS 3 (CCC) AND 4 (DDD) NOTED - CAUSING A COLLISION"),
        (500, 6, "5 SECOND TIME PENALTY FOR CAR 3 (CCC) - CAUSING A COLLISION"),
        (1083, 12, "CHEQUERED FLAG"),
    ]
    race_control = pd.DataFrame(messages, columns=["Time", "Lap", "Message"])
    results = {
        "Driver": list(LAP_SECONDS),
        "DriverNumber": list("1234"),
        "GridPosition": [2, 1, 3, 4],
        "ClassifiedPosition": ["1", "DSQ", "2", "DNF"],
        "Started": True,
        "PitLaneStart": False,
    }
    return RaceTables(
        {
            "laps": build_laps(),
            "race_control": race_control.assign(
                Time=pd.to_datetime(race_control["Time"] + 50_000, unit="s")
            ),
            "track_status": pd.DataFrame(
                {"Time": pd.to_timedelta([0, 850, 890], unit="s"), "Status": list("161")}
            ),
            "pit_stops": pd.DataFrame({"Driver": ["BBB"], "Lap": [6]}),
            "results": pd.DataFrame(results),
        }
    )


def get_verdict(tables, text, time=RACE_END_SECONDS, **fields):
    return check_sentence(tables, Sentence("test", text, time, **fields)).verdict


# A true sentence, with the substitutions that each make one of its claims false.
MUTATIONS = {
    "Up 2.0: BBB passes AAA for P1 on lap 3.": [
        ("BBB", "CCC"),
        ("AAA", "DDD"),
        ("AAA", "XYZ"),
        ("P1", "P2"),
        ("lap 3", "lap 4"),
        ("BBB passes AAA for P1 on lap 3", "AAA passes BBB on lap 7"),  # BBB was in the pit lane
    ],
    "BBB stops for hard tyres on lap 6, taking 23.5 s in the pit lane, while AAA stays out.": [
        ("BBB", "CCC"),
        ("hard", "soft"),
        ("lap 6", "lap 7"),
        ("23.5", "23.8"),
        ("AAA", "BBB"),
        ("lap 6", "lap 6 under the safety car"),
        ("stays out", "stays out on hard tyres"),
        ("stays out", "stays out until lap 8"),
    ],
    "BBB makes pit stop 1, medium to hard: 23.5 s in the pit lane, P1 to P4.": [
        ("stop 1", "stop 2"),
        ("medium", "soft"),
        ("P1", "P3"),
        ("P4", "P3"),
    ],
    "BBB stops on lap 6, and comes out behind DDD.": [("behind", "ahead of")],
    "CCC spins and loses 12 s on lap 5 after a collision with DDD, and drops from P3 to P4.": [
        ("12 s", "16 s"),
        ("12 s", "8 s"),
        ("DDD", "AAA"),
        ("P3", "P2"),
        ("P4", "P3"),
    ],
    "CCC drops from P3 to P4 on lap 5.": [("lap 5", "lap 5 after a long delay")],
    "AAA gains 2.0 s on CCC over laps 6–7.": [("2.0", "2.3"), ("6–7", "6–8"), ("CCC", "DDD")],
    "AAA climbs from P2 to P1 on lap 1.": [("P2", "P3"), ("climbs", "drops"), ("lap 1", "lap 3")],
    "CCC gets a 5 s penalty on lap 6 (causing a collision).": [
        ("5 s", "10 s"),
        ("5 s", "drive-through"),
        ("CCC", "DDD"),
        ("lap 6", "lap 5"),
        ("causing a collision", "unsafe release"),
    ],
    "DDD retires from P2 on lap 9; the virtual safety car comes out on lap 10.": [
        ("DDD retires from P2", "CCC retires"),
        ("P2", "P1"),
        ("lap 9", "lap 7"),
        ("virtual ", ""),
        ("lap 10", "lap 11"),
    ],
    "CCC takes the flag in P2, 20.8 s behind, with 5 s to be added.": [
        ("P2", "P3"),
        ("20.8", "20.5"),
        ("5 s", "10 s"),
    ],
    "BBB is disqualified after the race, from P3.": [("P3", "P2")],
    "BBB is disqualified after the race.": [("BBB", "CCC")],
    "CCC is classified P2, after taking the flag in P2.": [("classified P2", "classified P3")],
}


@pytest.mark.parametrize("text", MUTATIONS)
def test_a_true_sentence_is_supported(tables, text):
    assert get_verdict(tables, text) == "supported"


@pytest.mark.parametrize(
    "text",
    [text.replace(*mutation) for text, mutations in MUTATIONS.items() for mutation in mutations],
)
def test_one_wrong_value_is_contradicted(tables, text):
    assert get_verdict(tables, text) == "contradicted"


def test_a_claim_about_the_future_is_contradicted(tables):
    assert get_verdict(tables, "BBB stops on lap 6.", time=500) == "contradicted"


def test_an_event_must_fall_on_the_lap_of_its_row(tables):
    verdicts = [get_verdict(tables, "BBB passes AAA for P1.", lap=lap) for lap in (3, 4)]
    assert verdicts == ["supported", "contradicted"]


def test_a_steady_sentence_is_checked_for_the_driver_of_its_card(tables):
    text = "Steady at 25.0 points, in P1."
    verdicts = [get_verdict(tables, text, time=900, driver=driver) for driver in ("AAA", "CCC")]
    assert verdicts == ["supported", "contradicted"]


@pytest.mark.parametrize(
    "text", ["", "BBB is stuck behind AAA.", "BBB passes AAA round the outside.", "Up 1.0: luck."]
)
def test_unknown_wording_is_unchecked(tables, text):
    assert get_verdict(tables, text) == "unchecked"


def test_the_checker_loads_no_other_part_of_lapcast():
    script = "import sys, lapcast.evaluation.claims.checker; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    baseline = subprocess.check_output(
        [sys.executable, "-c", "import sys, lapcast.evaluation; print(*sys.modules)"], text=True
    ).split()
    loaded = {name for name in modules if name.startswith("lapcast")}
    assert all(name.startswith("lapcast.evaluation.claims") for name in loaded - set(baseline))
    assert not {"lapcast.events", "lapcast.race", "lapcast.explanation"} & loaded


def test_real_races_hold_the_floor(load_real_race, forecaster, f1_data_directory):
    findings = pd.concat(
        [
            check_race(load_real_race(name), forecaster, f1_data_directory)
            for name in ("2021-22", "2024-12", "2025-1")
        ],
        ignore_index=True,
    )
    checked = findings[findings["claim_count"] > 0]
    report = format_findings(findings)
    assert set(checked["source"]) == {"event", "lap", "lap, steady", "race", "turning point"}
    assert "unchecked" not in set(findings["verdict"]), report
    for rows in (checked, checked[checked["source"] != "lap, steady"]):
        assert (rows["verdict"] == "contradicted").mean() <= MAX_CONTRADICTED_SHARE, report
