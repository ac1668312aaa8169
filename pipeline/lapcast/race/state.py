"""The state of every car at given timestamps."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import fill_nan, rank_by_keys
from lapcast.common.schema import Array
from lapcast.race.control import suspensions
from lapcast.race.control.messages import MessageType
from lapcast.race.control.penalties import list_black_flags
from lapcast.race.pits.current_visit import CurrentVisit
from lapcast.race.race import Race
from lapcast.race.rules import distance
from lapcast.race.rules.retirements import Retirements
from lapcast.race.timing import gaps
from lapcast.race.timing.current_lap import Sector, build_current_lap, get_latest_sectors
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.timing.screen import TimingSnapshot
from lapcast.race.timing.timing_points import POINTS_PER_LAP, get_speed_ratio
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS
from lapcast.race.tyres.current_tyres import CurrentTyres

PASS_LAGS_SECONDS = (2, 4)  # a pass in the feed has full weight after the longest lag


class RaceState(RaceProgress):
    """Each car's progress, and the status, order, gaps and tyres derived from it.

    Arrays have shape `(timestamp, car)`, or `(timestamp, 1)` for race-wide values.

    Attributes:
        abandoned: Whether race control has abandoned the race.
        chequered_time: When the winner took the chequered flag; infinity until then.
        not_started: Cars that missed the start.
        overdue_seconds: Seconds by which each car is overdue at the line.
        out: Cars that have retired, missed the start or been disqualified.
        running: The complement of `out`, which includes finished cars.
        finished: Running cars that have taken the flag, or whose race was abandoned.
        ended: Whether any car has finished.
        current_lap: The partial data of each car's lap in progress.
        visit: Each car's current pit-lane visit.
        in_pit: Running, unfinished cars that are in the pit lane.
        stay_out_laps: Laps for which each car will not stop. Only a what-if sets it.
        assumed_wet_advantage: Seconds a lap that wet tyres gain. Only a what-if sets it.
    """

    def __init__(self, race: Race, timestamps: Array) -> None:
        super().__init__(race, timestamps)
        self.abandoned = self.find_last_message_time(MessageType.ABANDONED) > race.start
        self.chequered_time = distance.find_chequered_time(self)
        took_flag = self.last_crossing_time >= self.chequered_time

        retirements = Retirements(self, took_flag)
        self.not_started = retirements.not_started
        self.overdue_seconds = retirements.overdue_seconds
        self.out = retirements.retired | self.disqualified
        self.running = ~self.out
        self.finished = (took_flag | self.abandoned) & self.running
        self.ended = self.finished.any(1, keepdims=True)
        self.current_lap = build_current_lap(self)
        self.visit = CurrentVisit(self, self.current_lap)
        self.in_pit = self.visit.in_lane & self.running & ~self.finished
        self.stay_out_laps = np.zeros(self.out.shape)
        self.assumed_wet_advantage = np.zeros(self.time.shape)

    def fit_tyres(self, mask: Array, compound: Array) -> None:
        """Give the cars of `mask` a new set of `compound`, which may be NaN, as a what-if does."""
        tyres = self._tyres
        meets_rule = (compound != tyres.compound) | (compound >= MIN_WET_HARDNESS)
        tyres.rule_met = tyres.rule_met | (mask & meets_rule)
        tyres.compound = np.where(mask, compound, tyres.compound)
        tyres.stop_count = tyres.stop_count + mask
        # The lap being run ends on the old set.
        tyres.stint_laps = np.where(mask, -1, tyres.stint_laps)
        tyres.tyre_laps = np.where(mask, -1, tyres.tyre_laps)

    @cached_property
    def snapshot(self) -> TimingSnapshot:
        """The live feed's timing screen at each timestamp."""
        return self.race.timing_screen.get_snapshot(self.time[:, 0], len(self.car))

    @cached_property
    def follows_feed(self) -> Array:
        """Whether the race has started and the live feed supplies the order."""
        has_order = np.isfinite(self.snapshot.position).any(1, keepdims=True)
        return np.asarray(has_order & (self.time > self.race.start))

    @cached_property
    def gaps(self) -> gaps.Gaps:
        """The gap estimates from the timing points."""
        feed_order = np.where(self.follows_feed, self.snapshot.position, np.nan)
        return gaps.Gaps(self, self.visit, self.running & ~self.finished, self.running, feed_order)

    @cached_property
    def has_order(self) -> Array:
        """Whether an order is known: from the grid, the live feed or a timed car."""
        if self.race.has_grid:
            return np.ones(self.time.shape, bool)
        return np.asarray(self.follows_feed | self.gaps.point.any(1, keepdims=True))

    @cached_property
    def tower_position(self) -> Array:
        """The running order: the live feed's if available, else by the timing points.

        In the feed's order, a stopped car keeps its position until it is passed.
        """
        grid = np.broadcast_to(self.race.grid, self.out.shape)
        within_lap_key = np.where(
            self.out | self.finished, self.last_crossing_time, self.gaps.estimate
        )
        timing_position = rank_by_keys(
            self.out, self.not_started, -self.laps_done, within_lap_key, grid
        )
        # After a late join, a car has no position in the feed until its position changes.
        feed_position = rank_by_keys(
            fill_nan(self.snapshot.position, timing_position), timing_position
        )
        return np.where(self.follows_feed, feed_position, timing_position)

    @cached_property
    def position(self) -> Array:
        """`tower_position`, with the cars that are out ranked last."""
        return rank_by_keys(self.out, self.tower_position)

    @cached_property
    def recent_positions(self) -> list[Array]:
        """`position` at lag 0 and at each of `PASS_LAGS_SECONDS`.

        The lags smooth the feed's order, which alternates between cars that are side by side.
        """
        timestamps, screen = self.time[:, 0], self.race.timing_screen
        lagged_positions = [
            screen.get_snapshot(timestamps - lag, len(self.car)).position
            for lag in PASS_LAGS_SECONDS
        ]
        lagged_ranks = [
            rank_by_keys(self.out, fill_nan(order, self.position), self.position)
            for order in lagged_positions
        ]
        return [
            self.position,
            *(np.where(self.follows_feed, rank, self.position) for rank in lagged_ranks),
        ]

    @cached_property
    def suspended(self) -> Array:
        """True from a red flag until most cars have left the pit lane and crossed the line."""
        return suspensions.compute_suspended_mask(self, self.running)

    @cached_property
    def awaiting_restart(self) -> Array:
        """True from a suspension until the leader's next crossing; gaps are undefined then."""
        suspended = self.suspended | suspensions.detect_suspension_on_lead_lap(self)
        return np.asarray(suspended & np.isinf(self.chequered_time))

    @cached_property
    def stopping(self) -> Array:
        """Cars in the pit lane voluntarily: not under a red flag or led by the safety car."""
        voluntary = ~self.suspended & ~self.visit.ordered_through
        return np.asarray(self.in_pit & self.visit.in_progress & voluntary)

    @cached_property
    def rival_stops_this_lap(self) -> Array:
        """`(timestamp, car, rival)`: the rival is stopping on the lap that the car is running."""
        in_lap = np.where(self.stopping, self.laps_done + self.visit.entering, -1)
        on_same_lap = (self.laps_done + 1)[:, :, None] == in_lap[:, None]
        return np.asarray(on_same_lap & ~self.stopping[:, :, None])

    @cached_property
    def passed_pit_entry(self) -> Array:
        """Cars that have stayed out: one that followed them on this lap has entered the pits."""
        # Shape (timestamp, car, rival): when the rival passed the last point that the car did.
        rival_time = self.gaps.points.time.T[self.gaps.point]
        is_behind = rival_time > self.gaps.points.time[self.car, self.gaps.point][..., None]
        in_last_sector = self.gaps.point == POINTS_PER_LAP * (self.laps_done + 1) - 1
        return np.asarray((self.rival_stops_this_lap & is_behind).any(2) & in_last_sector)

    @property
    def stop_count(self) -> Array:
        """The number of tyre changes so far, each counted from its pit exit."""
        return np.asarray(self._tyres.stop_count)

    @property
    def compound(self) -> Array:
        """The hardness of the fitted tyres; NaN if unknown, as just after a stop."""
        return self._tyres.compound

    @property
    def tyre_laps(self) -> Array:
        """The age of the fitted tyres in laps, including laps before the race."""
        return self._tyres.tyre_laps

    @property
    def stint_laps(self) -> Array:
        """Laps completed since the tyres were fitted."""
        return self._tyres.stint_laps

    @property
    def tyre_rule_met(self) -> Array:
        """Whether each car has used two dry compounds or a wet one; an unknown set counts."""
        return np.asarray(self._tyres.rule_met)

    @cached_property
    def sectors(self) -> tuple[Sector, Sector, Sector]:
        """Each car's latest time in each of the three sectors."""
        return get_latest_sectors(self, self.current_lap)

    @cached_property
    def gap(self) -> Array:
        """Estimated seconds behind the leader at racing speed; at a start, the grid spacing.

        After the chequered flag the unit is real seconds, to which penalties are added.
        """
        on_track = self.running & ~self.finished & ~self.in_pit
        deficit = self.gaps.behind_reference
        if self.follows_feed.any():
            orders = self.recent_positions
            deficit = np.mean([gaps.apply_passes(deficit, order, on_track) for order in orders], 0)
        gap = deficit - deficit.min(1, keepdims=True, where=self.running, initial=np.inf)
        speed_ratio = get_speed_ratio(self.chart.flags.get_flag(self.chequered_time))
        gap = np.where(self.ended, gap / speed_ratio, gap)
        gap = np.where(self.out, (self.lap + 1 - self.laps_done) * self.lap_seconds, gap)
        starting = self.awaiting_restart | ~self.gaps.point.any(1, keepdims=True)
        return np.where(starting, gaps.compute_grid_gaps(self.position), gap)

    @cached_property
    def distance(self) -> Array:
        """The expected race distance in laps, or the actual one once the race has ended."""
        return np.where(
            self.ended, self.lap.clip(1), distance.estimate_total_laps(self, self.suspended)
        )

    @cached_property
    def laps_remaining(self) -> Array:
        """The laps that each car has yet to complete; a lapped car finishes with the leader."""
        remaining = self.distance - self.laps_done - self.laps_down
        return np.where(self.finished, 0, remaining.clip(1))

    @cached_property
    def pending_penalty_seconds(self) -> Array:
        """Penalty seconds yet to be served or added. A penalty is served at the pit exit."""
        pending, timestamps = np.zeros(self.laps_done.shape), self.time[:, 0]
        for penalty in self.chart.penalties:
            unserved = (penalty.time <= timestamps) & (
                timestamps < self.chart.stops.find_served_time(penalty)
            )
            pending[:, penalty.car] += penalty.seconds * unserved
        served_on_visit = self.visit.time_penalty_seconds + self.visit.visit_penalty_seconds
        just_served = served_on_visit * self.visit.completed
        return np.asarray(pending - just_served * ~self.finished)

    @cached_property
    def total_penalty_seconds(self) -> Array:
        """The seconds of all penalties issued so far, served or not."""
        total_seconds = np.zeros(self.laps_done.shape)
        for penalty in self.chart.penalties:
            total_seconds[:, penalty.car] += penalty.seconds * (penalty.time <= self.time[:, 0])
        return total_seconds

    @cached_property
    def disqualified(self) -> Array:
        """Cars that have been shown the black flag."""
        black_flagged = np.zeros(self.laps_done.shape, bool)
        for flag in list_black_flags(self.race):
            black_flagged[:, flag.car] |= flag.time <= self.time[:, 0]
        return black_flagged

    @cached_property
    def _tyres(self) -> CurrentTyres:
        return CurrentTyres(self, self.current_lap, self.visit, self.suspended | self.finished)
