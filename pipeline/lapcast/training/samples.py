"""Feature rows with their labels. Labels are made here and nowhere else."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from lapcast.common.arrays import shift_right
from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.features.pre_race import PreRace
from lapcast.features.rows import FeatureRows, StageT, broadcast_stage, build_feature_rows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors.race_pace import classify_tyre
from lapcast.race import reference_data
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.race.state import RaceState

PADDED_CAR_COUNT = 24  # every field is padded to this, with cars that are not running
LAP_SECONDS = 90.0
FLAG_SAMPLE_COUNT = 5
DECAY_PER_SEASON = 0.85


class Labels(Stage):
    """What happened after each timestamp. No forecast may read these."""

    finish: Feature = declare("Finish", "place", "Official finishing position")
    paid_position: Feature = declare("Paid position", "place", "Behind the last if not classified")
    retired: Feature = declare("Retired", "", "1 if the car retired or did not start")
    points: Feature = declare("Points", "points", "Grand Prix points, in a sprint too")
    stops_made_later: Feature = declare("Stops made later", "", "Apart from free and final ones")
    took_cheap_stop: Feature = declare("Took a cheap stop", "", "1 for a stop before the restart")
    laps_to_stop: Feature = declare("Laps to the stop", "laps", "Of the leader; NaN with no stop")
    next_tyre: Feature = declare("Next tyre", "", "Kind fitted at that stop")
    unknown_tyre: Feature = declare(
        "Unknown tyre", "", "Kind of the set being fitted, or not listed"
    )
    time: Feature = declare("Timestamp", "s", "On the laps' clock")
    year: Feature = declare("Season", "", "The race's year")
    race: Feature = declare("Race", "", "`RaceKey.order`")

    @property
    def weight(self) -> Array:
        """Each row's sample weight, which decays with the seasons before the latest."""
        return np.asarray(DECAY_PER_SEASON ** (self.year.max() - self.year))


class Samples(NamedTuple):
    """Feature rows and their labels."""

    features: FeatureRows
    labels: Labels

    @classmethod
    def from_state(cls, state: RaceState, pre_race: PreRace, history: History) -> Self:
        """Build the rows at the timestamps of `state`, and their labels from `history`."""
        features = build_feature_rows(pre_race.build_inputs(state))
        return cls(features, build_labels(state, history))

    def select_timestamps(self, index: Array | slice) -> "Samples":
        """Return the rows at `index`."""
        return Samples(self.features.select_timestamps(index), self.labels.select_timestamps(index))

    def select_before(self, year: int) -> "Samples":
        """Return the rows of the seasons before `year`."""
        return self.select_timestamps(self.labels.year[:, 0] < year)


def get_outcome(race: Race, history: History) -> dict[str, Array]:
    """Return each entry's official result. An unclassified car is paid as if behind the last."""
    result = history.get_result(race.key).drop_duplicates("driver").set_index("driver")
    result = result.reindex(race.entries["driver"])
    finish = result["position"].fillna(len(result)).to_numpy(int).clip(1, len(result))
    return {
        "finish": finish,
        "paid_position": np.where(result["classified"] == 1, finish, len(result) + 1),
        "retired": result["status"].isin(["retired", "not started"]).to_numpy(),
    }


def build_labels(state: RaceState, history: History) -> Labels:
    """Label each timestamp and car of `state`, whose race must be complete."""
    key, chart, result = state.race.key, state.chart, get_outcome(state.race, history)
    points = get_points_by_position(
        RaceKey(key.year, 0), len(state.car) + 1
    )  # sprints on the same scale
    # A stop in the last laps is made only when it costs no position, or after an incident.
    costly = (
        chart.stops.tyre_change & ~chart.stops.under_red_flag & (chart.lap < chart.shape[1] - 3)
    ).cumsum(1)
    under_way = state.stopping + state.stop_count - state.get_latest(chart.stints.stop_count)
    next_stops = find_next_stops(state)
    labels = Labels(
        finish=result["finish"],
        paid_position=result["paid_position"],
        retired=result["retired"],
        points=points[result["paid_position"] - 1],
        stops_made_later=(costly[:, -1] - state.get_latest(costly) - under_way).clip(0),
        took_cheap_stop=_mark_stops_before_restart(state),
        laps_to_stop=next_stops.lap - state.lap,
        next_tyre=next_stops.tyre,
        unknown_tyre=next_stops.current_tyre,
        time=state.time,
        year=np.array(key.year),
        race=np.array(key.order),
    )
    return broadcast_stage(labels, state.out.shape)


class NextStops(NamedTuple):
    """What each car went on to do, as `(timestamp, car)`. NaN if it did not, or is not known."""

    lap: Array  # the leader's, as the car next stopped
    tyre: Array  # the kind that it took then
    current_tyre: Array  # the kind that it races on until then


def find_next_stops(state: RaceState) -> NextStops:
    """Find each car's next stop, apart from one under way or a change under a red flag."""
    chart = state.chart
    is_in_lap = (chart.stops.tyre_change & ~chart.stops.under_red_flag)[:, 1:]
    current_lap = state.laps_done + (state.stopping & state.visit.entering)
    is_later = is_in_lap & (chart.lap[..., :-1] > current_lap[..., None])
    in_lap, stops = is_later.argmax(-1), is_later.any(-1)
    leader_times = chart.crossing_times[chart.leading]
    lap = np.searchsorted(leader_times, chart.time[state.car, in_lap], "right").clip(state.lap + 1)

    def get_tyre_kind(lap_index: Array) -> Array:
        compound = chart.stints.compound[state.car, lap_index.clip(max=chart.shape[1] - 1)]
        return np.where(np.isfinite(compound), classify_tyre(compound), np.nan)

    return NextStops(
        lap=np.where(stops, lap, np.nan),
        tyre=np.where(stops, get_tyre_kind(in_lap + 1), np.nan),
        current_tyre=get_tyre_kind(current_lap + 1),
    )


def _mark_stops_before_restart(state: RaceState) -> Array:
    """Mark the cars that go on to enter the pit lane for tyres before the track is next clear."""
    chart = state.chart
    times, statuses = chart.flags.changes
    cleared = np.append(times[~np.isin(statuses, NEUTRALISING_FLAGS)], np.inf)
    restart = cleared[cleared.searchsorted(state.time)]
    entries = np.where(
        chart.stops.tyre_change & ~chart.stops.under_red_flag, shift_right(chart.pits.entry), np.nan
    )
    to_come = entries > state.time[:, :, None]
    return np.asarray((to_come & (entries < restart[:, :, None])).any(2))


def list_usable_races(library: Library, history: History) -> list[RaceKey]:
    """List the library's races since 2018 that have a result and sound timing."""
    keys = [
        key for key in library.list_races() if key.year >= 2018 and len(history.get_result(key))
    ]
    if not keys:
        raise LapcastError("The library has no race with a result. Run `lapcast fetch 2024` first.")
    return [key for key in keys if not reference_data.get_race_spec(key, "").timing_fault]


def list_season_races(library: Library, seasons: Collection[int]) -> list[RaceKey]:
    """List the usable races of `seasons`, each of which must have one, in order."""
    if not seasons:
        raise LapcastError("Name at least one season, as in range(2021, 2025).")
    keys = [
        key for key in list_usable_races(library, library.load_history()) if key.year in seasons
    ]
    if missing := sorted(set(seasons) - {key.year for key in keys}):
        raise LapcastError(
            f"Your library has no {missing[0]} race with a result, and rows begin in 2018. "
            f"Get a season with `lapcast fetch {max(missing[0], 2018)}`."
        )
    return sorted(keys, key=lambda key: key.order)


def restrict_to_jolpica_data(race: Race) -> Race:
    """Keep only what Jolpica has: lap times, positions and visits to the pit lane."""
    laps = race.laps[["driver", "lap", "time", "lap_time", "position", "pit_in", "pit_out"]]
    lane = laps["pit_out"] - laps.groupby("driver")["pit_in"].shift()
    entered = laps["time"].where(laps["pit_in"].notna())  # it gives only the lap of a stop
    laps = laps.assign(pit_in=entered, pit_out=entered.groupby(laps["driver"]).shift() + lane)
    planned = reference_data.get_race_spec(race.key, race.circuit_id).planned_laps
    return Race(
        race.key, race.name, race.circuit_id, planned, race.start, "jolpica", race.entries, laps
    )


def concatenate_samples(parts: Sequence[Samples]) -> Samples:
    """Concatenate the timestamps of several races, with each field padded to the same size."""
    features = _concatenate_stages([part.features for part in parts])
    car_counts = np.concatenate([np.full(*part.features.running.shape) for part in parts])
    is_padding = np.arange(PADDED_CAR_COUNT) >= car_counts[:, None]
    features.running[is_padding] = 0
    features.position[is_padding] = is_padding.nonzero()[1] + 1
    return Samples(features, _concatenate_stages([part.labels for part in parts]))


def _concatenate_stages(stages: Sequence[StageT]) -> StageT:
    def pad_cars(stacked: Array) -> Array:
        return np.pad(stacked, ((0, 0), (0, 0), (0, PADDED_CAR_COUNT - stacked.shape[2])), "edge")

    return stages[0].from_array(np.concatenate([pad_cars(each.to_array()) for each in stages], 1))


def sample_race(race: Race, pre_race: PreRace) -> Samples:
    """Sample about one timestamp a lap. A fifth are stripped of tyres and flags, or of history."""
    random = np.random.default_rng(race.key.order)
    laps, crossings = race.get_lap_timestamps().to_numpy(), race.laps["time"].to_numpy()

    def draw_within_laps(count: int) -> Array:
        """Draw timestamps between crossings, and none in the long wait under a red flag."""
        timestamps = random.choice(crossings, count) - random.uniform(0, LAP_SECONDS, count)
        return np.asarray(timestamps.clip(race.start + 1))

    third, eighth = len(laps) // 3, len(laps) // 8
    at_flags = _list_flag_timestamps(race, random)
    whole = (
        laps[::3],
        random.choice(crossings, third),
        draw_within_laps(2 * third),
        at_flags,
    )
    variants = (
        (race, np.concatenate(whole), pre_race),
        (restrict_to_jolpica_data(race), draw_within_laps(eighth), pre_race),
        (race, draw_within_laps(eighth), PreRace(History(), pre_race.priors)),
    )
    return concatenate_samples(
        [
            Samples.from_state(RaceState(each, timestamps), known, pre_race.history)
            for each, timestamps, known in variants
        ]
    )


def _list_flag_timestamps(race: Race, random: np.random.Generator) -> Array:
    """Draw timestamps in the first lap of each safety car and VSC, when teams decide on a stop."""
    deployed = race.flags["time"][race.flags["status"].isin([Flag.SAFETY_CAR, Flag.VSC])].to_numpy()
    timestamps = deployed[:, None] + random.uniform(
        0, LAP_SECONDS, (len(deployed), FLAG_SAMPLE_COUNT)
    )
    return np.asarray(
        timestamps[(timestamps > race.start) & (timestamps < race.laps["time"].max())]
    )


def split_batches(indices: Array, batch_size: int) -> list[Array]:
    """Split timestamp `indices` into batches, since their position matrices are large."""
    return np.split(indices, range(batch_size, len(indices), batch_size))
