"""The report of a race so far: its order, turning points and strategy calls."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lapcast.events.log import EventLog, build_event_log
from lapcast.explanation import calls
from lapcast.explanation.driver_timeline import TimelineEntry, build_driver_timeline
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.turning_points import TurningPoint, find_turning_points
from lapcast.forecasting.forecaster import Forecaster
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.race import Race

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class RaceReport:
    """A race's report as of the last lap of `table`. Each section is computed on first use."""

    race: Race  # truncated at the table's last lap
    table: pd.DataFrame  # from `Forecaster.forecast_laps`
    forecaster: Forecaster
    driver: str | None = None  # whose race is told; None for the whole race

    @property
    def lap(self) -> int:
        """The last lap of the table."""
        return int(self.table["lap"].iloc[-1])

    @property
    def finished(self) -> bool:
        """Whether any car has finished."""
        return bool((self.table["state"] == "finished").any())

    @cached_property
    def turning_points(self) -> list[TurningPoint]:
        """The turning points, largest first."""
        return find_turning_points(self._narrator, self.lap, self.driver, self._official_log)

    @cached_property
    def timeline(self) -> list[TimelineEntry]:
        """The events of `driver`, oldest first; none in the report of the whole race."""
        if not self.driver:
            return []
        return build_driver_timeline(self._narrator, self._official_log, self.driver, self.lap)

    @cached_property
    def _narrator(self) -> Narrator:
        return Narrator(self.race, self.table)

    @cached_property
    def _official_log(self) -> EventLog:
        return build_event_log(self.race, self.forecaster.history.get_result(self.race.key))

    @cached_property
    def calls(self) -> list[calls.Call]:
        """The front-runners' strategy calls that mattered, or those of `driver`, in lap order."""
        table = self.table[self.table["driver"] == self.driver] if self.driver else self.table
        return calls.evaluate_calls(self.race, table, self.forecaster)

    @cached_property
    def order(self) -> tuple[str, pd.DataFrame]:
        """The order's title, and its `position, driver, status, points` sorted by position."""
        official = self.forecaster.history.get_result(self.race.key)
        if self.finished and len(official):
            columns = ["position", "driver", "status", "points"]
            return "Official result", official[columns].sort_values("position")
        snapshot = self.table[self.table["lap"] == self.lap]
        if not self.lap and not self.race.has_grid:
            snapshot = snapshot.sort_values("expected_points", ascending=False).assign(
                position=None
            )
        modal_positions = snapshot.filter(regex=POSITION_COLUMN_PATTERN).to_numpy().argmax(1) + 1
        order = pd.DataFrame(
            {
                "position": modal_positions if self.finished else snapshot["position"],
                "driver": snapshot["driver"],
                "status": snapshot["state"],
                "points": snapshot["expected_points"].round(1),
            }
        )
        title = "Provisional result" if self.finished else f"Lap {self.lap}, with forecast points"
        return title, order.sort_values("position", kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """Return the report in its JSON format."""
        return {
            "format": FORMAT_VERSION,
            "race": str(self.race.key),
            "name": self.race.name,
            "lap": self.lap,
            "notes": self.forecaster.list_notes(self.race),
            "result_is": self.order[0],
            "result": self.order[1].to_dict("records"),
            "turning_points": [point._asdict() for point in self.turning_points],
            "calls": [call._asdict() for call in self.calls],
            "driver": self.driver,
            "timeline": [entry._asdict() for entry in self.timeline],
        }
