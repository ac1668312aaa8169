"""Times of the priors, the previews, the plans and the what-ifs."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from lapcast.features.pre_race import PreRace
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.preview import build_preview, compute_grid_forecast
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.priors import Priors, store, update_priors
from lapcast.priors.evidence import get_first_session_id
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds

RACE_KEY = RaceKey(2025, 4)  # 57 laps, 20 cars


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time each action on `RACE_KEY`, or on the demo if that race is not stored."""
    race = library.load_race(RACE_KEY) if RACE_KEY in library else build_demo_race()
    history, name = library.load_history(), f"{race.key}, {race.distance} laps"

    forecaster = Forecaster(library)

    def create_what_ifs(lap: int) -> WhatIfs:
        return WhatIfs(forecaster, race, race.get_lap_timestamp(lap))

    actions = {
        "first what-if, on lap 1": lambda: create_what_ifs(1).apply_events(WhatIf("safety car")),
        "first what-if, on lap 30": lambda: create_what_ifs(30).apply_events(WhatIf("safety car")),
        "every driver's plans, on lap 30": lambda: create_what_ifs(30).plans.compare_plans(),
        "chances on the grid": lambda: compute_grid_forecast(
            race, PreRace(history, Priors(library))
        ),
        "preview before qualifying": lambda: build_preview(race.key, library, True),
        "build the demo race": build_demo_race.__wrapped__,
    }
    for label, action in actions.items():
        yield Timing(label, name, measure_seconds(action))
    if RACE_KEY in library:
        yield Timing(
            "update the priors",
            "one new race and its season's results",
            _measure_prior_update(library),
        )


def _measure_prior_update(library: Library) -> float:
    """Time an update of priors whose evidence ends just before `RACE_KEY`."""
    evidence, end_session_id = (
        store.load_shipped_evidence(),
        get_first_session_id(RaceKey(RACE_KEY.year + 1, 0)),
    )
    later_session_ids = (
        session_id
        for session_id in evidence.session_ids
        if get_first_session_id(RACE_KEY) <= session_id < end_session_id
    )
    with TemporaryDirectory() as directory:
        model_directory, library_copy = (
            Path(directory) / "models",
            Library(Path(directory) / "library"),
        )
        evidence.drop_sessions(later_session_ids).write_file(
            model_directory / store.PRIORS_FILE_NAME
        )
        library_copy.save_race(library.load_race(RACE_KEY))
        shutil.copy(library.history_path, library_copy.history_path)
        return measure_seconds(
            lambda: update_priors(library_copy, model_directory=model_directory), 1
        )
