"""The forecast at one timestamp, and how events would change it."""

from functools import cached_property

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.plan_forecast import PlanForecast
from lapcast.forecasting.what_if.events import WhatIf, check_events
from lapcast.forecasting.what_if.state_edits import add_race_events, apply_driver_events
from lapcast.race.race import Race
from lapcast.race.state import RaceState

CHANGE_COLUMNS = ("expected_points", "p_win", "p_podium", "p_points")
WET_NOTE = "Lapcast has no weather forecast, so it takes the track to stay as wet as it is."


class WhatIfs:
    """What-ifs at one timestamp of a race. Tables have a row per entry."""

    def __init__(self, forecaster: Forecaster, race: Race, time: float) -> None:
        self.state = RaceState(race.truncate_at(time), np.array([time]))
        if self.state.ended.any():
            raise LapcastError(
                "The chequered flag is out, so nothing is left to simulate. Pick an earlier lap."
            )
        if not self.state.has_order.item():
            raise LapcastError(
                f"The grid of {race.key} is not known. Pick a later lap, or run "
                f"`lapcast fetch {race.key}`."
            )
        self._forecaster = forecaster

    @cached_property
    def plans(self) -> PlanForecast:
        """The forecast with no event, and its plans."""
        return PlanForecast(self._forecaster, self.state)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The forecast with no event, and each car's next stop."""
        return self.plans.table.join(self.plans.describe_next_stops())

    @property
    def notes(self) -> tuple[str, ...]:
        """What a viewer should know about these what-ifs."""
        rows = self.plans.rows
        return (WET_NOTE,) if (rows.field_on_wets > 0).any() or (rows.rain > 0).any() else ()

    def apply_events(self, *events: WhatIf) -> pd.DataFrame:
        """Return `table` after `events`, with `change_*` columns if there are any."""
        if not events:
            return self.table
        edited, stops = self.forecast_events(*events)
        # The preview knows of no events, so on the grid both sides come from the in-race model.
        before = self.table if self.state.time > self.state.race.start else self._on_first_lap
        changes = {f"change_{name}": edited.table[name] - before[name] for name in CHANGE_COLUMNS}
        table = edited.table.assign(time=self.table["time"], position=self.table["position"])
        return table.join(edited.describe_next_stops(stops)).assign(**changes)

    def forecast_events(self, *events: WhatIf) -> tuple[PlanForecast, Array]:
        """Forecast the state after `events`, and mark the cars that they bring into the pits."""
        check_events(self.state, events)
        state = add_race_events(self.state, events)
        _, _, circuit = self._forecaster.pre_race.get_knowledge(state.race)
        stops = apply_driver_events(state, [events], circuit.pit_loss)
        return PlanForecast(self._forecaster, state), stops[0] & ~state.suspended[0]

    @cached_property
    def _on_first_lap(self) -> pd.DataFrame:
        return self.forecast_events()[0].table
