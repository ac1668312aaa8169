"""What-ifs and strategy plans."""

from collections.abc import Sequence

import pandas as pd

from lapcast import arguments, catalog
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.tactics.next_stops import estimate_safety_car_probability


def simulate(
    race: Source,
    lap: int | None = None,
    *,
    time: float | None = None,
    what_if: WhatIf | str | Sequence[WhatIf | str] | None = (),
    runs: int | None = 10_000,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Forecast the rest of a race: a row per driver, in the columns of `lapcast simulate`.

    The table has the probabilities of `forecast` after any events, and each driver's next stop.

    Args:
        race: Anything that `load` takes, or the name of a race that has a grid but no laps yet.
        lap: The lap to start from. By default 0, the grid.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
        what_if: Events on the lap being run, such as `WhatIf("safety car")`. The other kinds are
            `"vsc"`, `"red flag"`, `"rain"`, `"stop"`, `"stay out"`, `"retire"` and `"penalty"`. The
            table then has `change_*` columns, against the forecast without them.
        runs: Validated, but has no effect: the result is exact.
        seed: Validated, but has no effect.
    """
    arguments.parse_optional(arguments.parse_run_count, "runs", runs)
    arguments.parse_optional(arguments.parse_seed, "seed", seed)
    library = Library()
    race = catalog.load_race_or_entry_list(race, library)
    events = arguments.parse_what_ifs("what_if", what_if, race)
    what_ifs = WhatIfs(get_forecaster(library), race, arguments.parse_start_time(race, lap, time))
    table = what_ifs.apply_events(*events)
    return attach_notes(table.sort_values("position", ignore_index=True), what_ifs.notes)


def compare_strategies(
    race: Source, lap: int | None = None, *, time: float | None = None
) -> pd.DataFrame:
    """Compare plans: a row per running driver and plan, in the columns of `lapcast strategy`.

    A driver's `p_plan` adds up to 1. `attrs["p_safety_car"]` holds the probability of a new safety
    car in the laps left.

    Args:
        race: Anything that `simulate` takes.
        lap: By default 0, the grid.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
    """
    library = Library()
    race, forecaster = catalog.load_race_or_entry_list(race, library), get_forecaster(library)
    what_ifs = WhatIfs(forecaster, race, arguments.parse_start_time(race, lap, time))
    table = what_ifs.plans.compare_plans()
    table.attrs["p_safety_car"] = estimate_safety_car_probability(forecaster, what_ifs.state)
    return attach_notes(table, [*forecaster.list_notes(race), *what_ifs.notes])
