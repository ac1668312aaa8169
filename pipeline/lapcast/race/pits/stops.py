"""Classification of pit-lane visits as tyre changes, pass-throughs or served penalties."""

import numpy as np

from lapcast.common.arrays import compute_scalar_median, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.penalties import Penalty
from lapcast.race.control.track_status import TrackStatus
from lapcast.race.pits.visits import PitVisits
from lapcast.race.timing.crossings import Crossings
from lapcast.race.tyres.listed_tyres import ListedTyres

MAX_FOLLOWING_SECONDS = 5.0  # a car this close behind passes one that stops for tyres
# Excess over the convoy's pit-lane time that indicates a stop: lower if new tyres are listed.
LISTED_STOP_EXCESS_SECONDS = 2.0
UNLISTED_STOP_EXCESS_SECONDS = 3.5


class Stops:
    """Tyre changes, as `(car, lap)` masks that mark the out-lap.

    Attributes:
        under_red_flag: Laps during or just after a red flag, when tyres may be changed freely.
        passed_through: Visits made in a convoy with the field, with no tyre change.
        tyre_change: Laps on which a new set was fitted.
    """

    def __init__(
        self,
        crossings: Crossings,
        flags: TrackStatus,
        pits: PitVisits,
        tyres: ListedTyres,
        penalties: list[Penalty],
    ) -> None:
        self._crossings, self._flags, self._pits, self._tyres = crossings, flags, pits, tyres
        self.under_red_flag = flags.red | shift_right(flags.red, False)

        self.passed_through = np.zeros(crossings.shape, bool)
        for car, lap in np.argwhere(pits.in_convoy & ~self.under_red_flag & ~tyres.new_compound):
            self.passed_through[car, lap] = self._is_pass_through(car, lap)

        self.tyre_change = self._detect_tyre_changes()
        for penalty in penalties:
            if penalty.requires_pit_visit:
                self.tyre_change[penalty.car] &= ~self._detect_penalty_only_visit(penalty)

    def find_served_time(self, penalty: Penalty) -> float:
        """Return the end time of the out-lap that served `penalty`; infinity if there is none.

        An unserved penalty is added to the race time at the chequered flag.
        """
        car = penalty.car
        if penalty.requires_pit_visit:
            could_serve = self._pits.out_lap[car] & ~self._flags.neutralised[car]
        else:
            could_serve = self.tyre_change[car] & ~self.under_red_flag[car]
        entered_after = shift_right(self._pits.entry[car]) > penalty.time
        return float(self._crossings.time[car, could_serve & entered_after].min(initial=np.inf))

    def _detect_tyre_changes(self) -> Array:
        pits, tyres = self._pits, self._tyres
        has_no_exit = np.isnan(pits.lane_time) & tyres.unchanged
        visited = pits.out_lap & ~has_no_exit
        while_racing = (visited & ~self.passed_through) | pits.within_lap
        under_red = tyres.changed | (visited & ~tyres.known)
        return np.asarray(np.where(self.under_red_flag, under_red, while_racing))

    def _detect_penalty_only_visit(self, penalty: Penalty) -> Array:
        """Return a mask of the lap that served a drive-through or stop-go with no tyre change."""
        car, served_time = penalty.car, self.find_served_time(penalty)
        # The source may list new tyres for a visit that was too short to fit any.
        too_short = self._pits.lane_time[car] < self._pits.estimate_min_stop_seconds(served_time)
        no_tyres = ~self._tyres.changed[car] | too_short
        return np.asarray(no_tyres & (self._crossings.time[car] == served_time))

    def _is_pass_through(self, car: int, lap: int) -> bool:
        """Return whether a car that visited the pit lane in a convoy kept its tyres."""
        crossings, pits, tyres = self._crossings, self._pits, self._tyres
        if tyres.unchanged[car, lap]:  # a queue can take as long as a stop
            return True
        lap_end_time, lane_time = crossings.time[car, lap], pits.lane_time[car, lap]
        start, end = pits.convoy_range
        convoy = slice(start[car, lap], end[car, lap])
        next_laps = np.minimum(crossings.laps[convoy] + 1, crossings.shape[1] - 1)
        out_laps = crossings.cars[convoy], next_laps
        completed_out_lap = pits.out_lap[out_laps] & (crossings.time[out_laps] <= lap_end_time)
        lane_times = pits.lane_time[out_laps]

        excess_seconds = (
            LISTED_STOP_EXCESS_SECONDS if tyres.changed[car, lap] else UNLISTED_STOP_EXCESS_SECONDS
        )
        min_stop_seconds = np.fmin(
            compute_scalar_median(lane_times[completed_out_lap]) + excess_seconds,
            pits.estimate_min_stop_seconds(lap_end_time),
        )
        too_short = (
            lane_time < min_stop_seconds if min_stop_seconds > 0 else not tyres.changed[car, lap]
        )

        # On a second consecutive visit, a slow car that kept its position was only queuing.
        seconds_behind = crossings.crossing_times[convoy] - crossings.time[car, lap - 1]
        behind, ahead = seconds_behind > 0, seconds_behind < 0
        followed = (behind & (seconds_behind < MAX_FOLLOWING_SECONDS)).any()
        overtaken = (completed_out_lap & behind).any()
        lane_time_ahead = lane_times[completed_out_lap & ahead][-1:]
        delayed_by_car_ahead = (lane_time - lane_time_ahead < MAX_FOLLOWING_SECONDS).any()
        queued = pits.out_lap[car, lap - 1] and followed and delayed_by_car_ahead and not overtaken
        return bool(too_short or (queued and not tyres.known[car, lap]))
