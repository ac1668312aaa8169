"""The pace advantage of wet-weather tyres over slicks, from the cars' latest times on each."""

import numpy as np

from lapcast.common.arrays import compute_mean, compute_median, fill_nan, find_last_time
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.state import RaceState
from lapcast.race.timing.current_lap import Sector
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS

# All assumed.
MAX_SECTOR_AGE_LAPS = 1.25  # an older time does not represent the current track conditions
MAX_LAP_AGE_LAPS = 2.0
TIME_OFFSET_SCALE_SECONDS = 40.0  # conditions change, so weight decays with the time offset
SECTOR_NOISE_RATIO = 0.07  # standard error of a relative difference from one sector time


def estimate_wet_tyre_advantage(state: RaceState) -> Array:
    """Estimate the seconds per lap by which wet-weather tyres are faster than slicks.

    Every sector that avoids the pit lane is used; whole laps are the fallback for a source with no
    sector times.

    Returns:
        An array of shape `(timestamp, 1)`; 0 unless both tyre types have recent times.
    """
    chart = state.chart
    if not (
        (chart.stints.compound >= MIN_WET_HARDNESS).any()
        or (state.compound >= MIN_WET_HARDNESS).any()
    ):
        return np.zeros(state.time.shape)
    by_sector = [_compare_sector_times(state, sector) for sector in state.sectors]
    slick_deficit, weights, sample_counts = (
        np.hstack(arrays) for arrays in zip(*by_sector, strict=True)
    )
    mean_deficit = compute_mean(slick_deficit * weights) / compute_mean(
        weights, np.isfinite(slick_deficit)
    )
    variance = SECTOR_NOISE_RATIO**2 / sample_counts.sum(1, keepdims=True).clip(1)
    shrinkage = mean_deficit**2 / (mean_deficit**2 + variance)
    return fill_nan(
        fill_nan(mean_deficit * shrinkage, _compare_lap_times(state)) * state.lap_seconds, 0
    )


def _compare_sector_times(state: RaceState, sector: Sector) -> tuple[Array, Array, Array]:
    """Return the slicks' relative deficit, its weight and the rarer tyre type's sample count."""
    flags = state.chart.flags
    times, statuses = flags.changes
    start_time = sector.end_time - sector.seconds
    deployed = find_last_time(times[np.isin(statuses, NEUTRALISING_FLAGS)], sector.end_time)
    racing = ~np.isin(flags.get_flag(start_time), NEUTRALISING_FLAGS) & (deployed < start_time)
    recent = state.time - sector.end_time < MAX_SECTOR_AGE_LAPS * _estimate_current_lap_seconds(
        state
    )
    usable = state.running & racing & recent & ~sector.through_pits & (sector.seconds > 0)
    last_lap_compound = state.get_latest(state.chart.stints.compound)
    compound = np.where(sector.on_current_lap, state.compound, last_lap_compound)
    dry, wet = usable & (compound < MIN_WET_HARDNESS), usable & (compound >= MIN_WET_HARDNESS)

    slick_deficit = compute_median(sector.seconds, dry) / compute_median(sector.seconds, wet) - 1
    sample_counts = np.minimum(dry.sum(1, keepdims=True), wet.sum(1, keepdims=True))
    time_offset = np.abs(
        compute_median(sector.end_time, dry) - compute_median(sector.end_time, wet)
    )
    return (
        slick_deficit,
        np.sqrt(sample_counts) / (1 + (time_offset / TIME_OFFSET_SCALE_SECONDS) ** 2),
        sample_counts,
    )


def _compare_lap_times(state: RaceState) -> Array:
    """Return the slicks' relative deficit over whole laps that have no sector times."""
    chart = state.chart
    racing = ~chart.flags.neutralised & (chart.lap > 0) & ~chart.pits.in_or_out_lap
    seconds = state.get_latest(np.where(racing, chart.duration, np.nan))
    recent = state.running & (
        state.time - state.last_crossing_time < MAX_LAP_AGE_LAPS * state.lap_seconds
    )
    usable = recent & np.isnan(state.sectors[1].seconds)
    compound = state.get_latest(chart.stints.compound)
    dry, wet = usable & (compound < MIN_WET_HARDNESS), usable & (compound >= MIN_WET_HARDNESS)
    return np.asarray(compute_median(seconds, dry) / compute_median(seconds, wet) - 1)


def _estimate_current_lap_seconds(state: RaceState) -> Array:
    """Estimate the lap time, allowing for rain that slowed the field since its last clean lap."""
    latest_laps = compute_median(state.get_latest(state.chart.duration), state.running)
    return np.asarray(np.clip(fill_nan(latest_laps, 0), state.lap_seconds, 2 * state.lap_seconds))
