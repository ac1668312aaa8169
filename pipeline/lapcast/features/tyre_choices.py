"""What each compound is worth in this race, and which ones the teams have chosen."""

import numpy as np

from lapcast.common.arrays import compute_mean, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.features.inputs import FeatureInputs
from lapcast.features.stage import Feature, Stage, declare
from lapcast.features.stints import StintFeatures
from lapcast.priors.race_pace import HARD, MEDIUM, SOFT, WET, classify_tyre
from lapcast.race.pits.last_stop import describe_last_stop
from lapcast.race.pits.obligations import estimate_compound_obligation
from lapcast.race.state import RaceState

# Both assumed.
RECENT_STOP_LAPS = 6.0  # the time constant of a stop's weight
RIVAL_RANGE_POSITIONS = 3.0  # the same, by difference in position
TYRE_KINDS = np.eye(WET + 1)


class CompoundFeatures(Stage):
    """The posterior of each compound, from the prior and this race's clean laps."""

    soft_pace: Feature = declare("Soft's pace", "s a lap", "Offset of a new soft")
    medium_pace: Feature = declare("Medium's pace", "s a lap", "Offset of a new medium")
    hard_pace: Feature = declare("Hard's pace", "s a lap", "Offset of a new hard")
    soft_wear: Feature = declare("Soft's wear", "s a lap", "Loss with each lap of age")
    medium_wear: Feature = declare("Medium's wear", "s a lap", "Loss with each lap of age")
    hard_wear: Feature = declare("Hard's wear", "s a lap", "Loss with each lap of age")
    wet_wear: Feature = declare("Wet tyres' wear", "s a lap", "Loss with each lap of age")

    def stack_paces(self) -> Array:
        """Return the offsets as `(timestamp, car, tyre kind)`. Wet tyres have none."""
        return np.stack([self.soft_pace, self.medium_pace, self.hard_pace, 0 * self.wet_wear], -1)

    def stack_wear(self) -> Array:
        """Return the wear as `(timestamp, car, tyre kind)`."""
        return np.stack([self.soft_wear, self.medium_wear, self.hard_wear, self.wet_wear], -1)


class ChoiceFeatures(Stage):
    """The choices that this team and its rivals have made."""

    last_tyre: Feature = declare("Last known compound", "", "`tyre`, or that of the set removed")
    compound_owed: Feature = declare(
        "Compound owed", "", "Probability that the car has yet to use a second dry compound"
    )
    soft_sets: Feature = declare("Softs used", "", "Sets of softs that the car has raced on")
    medium_sets: Feature = declare("Mediums used", "", "Sets of mediums that the car has raced on")
    hard_sets: Feature = declare("Hards used", "", "Sets of hards that the car has raced on")
    field_soft_sets: Feature = declare("Field's softs", "", "Mean of `soft_sets`")
    field_medium_sets: Feature = declare("Field's mediums", "", "Mean of `medium_sets`")
    field_hard_sets: Feature = declare("Field's hards", "", "Mean of `hard_sets`")
    fitted_soft: Feature = declare("Softs just fitted", "", "Cars, weighted by recency of the stop")
    fitted_medium: Feature = declare("Mediums just fitted", "", "As `fitted_soft`")
    fitted_hard: Feature = declare("Hards just fitted", "", "As `fitted_soft`")
    fitted_wet: Feature = declare("Wet tyres just fitted", "", "As `fitted_soft`")
    switch_share: Feature = declare(
        "Field changing type", "", "Share of cars that have just left this car's type, wet or dry"
    )
    field_pitting: Feature = declare("Field stopping", "", "Share of cars on an in-lap or out-lap")
    rivals_stops: Feature = declare(
        "Rivals' extra stops", "", "Share of nearby cars that have made more stops, less fewer"
    )
    rival_pitting: Feature = declare(
        "Rival stopping",
        "",
        "Nearness of the nearest rival who is making a stop more than this car",
    )
    can_cover: Feature = declare(
        "Can cover a stop",
        "",
        "1 until the pit entry, once a car ahead has entered the pits on this lap",
    )
    removed_tyre_laps: Feature = declare("Set removed", "laps", "Its age, at the latest stop")
    chosen_stop: Feature = declare(
        "Stop by choice", "", "Probability that no damage or red flag prompted the latest stop"
    )
    stop_loss_ratio: Feature = declare(
        "Its cost", "", "Its pit loss over that under green; 0 if a safety car erased it"
    )
    optional_stop: Feature = declare(
        "Optional stop", "", "1 if the two-compound rule was met before the latest stop"
    )
    stay_out_laps: Feature = declare("Ordered to stay out", "laps", "0, except in a what-if")


def compute_compound_features(inputs: FeatureInputs) -> CompoundFeatures:
    """Read the pace and wear of each kind of tyre."""
    estimate = inputs.pace_estimate
    pace, wear = estimate.new_tyre_pace.T[..., None], estimate.wear.T[..., None]
    return CompoundFeatures(
        soft_pace=pace[SOFT],
        medium_pace=pace[MEDIUM],
        hard_pace=pace[HARD],
        soft_wear=wear[SOFT],
        medium_wear=wear[MEDIUM],
        hard_wear=wear[HARD],
        wet_wear=wear[WET],
    )


def compute_choice_features(state: RaceState, stints: StintFeatures) -> ChoiceFeatures:
    """Count the sets that each car has used, and those that the field has just fitted."""
    running, last_stop = state.running, describe_last_stop(state)
    last_tyre = fill_nan(stints.tyre, state.get_latest(state.chart.stints.compound))
    sets = _count_sets(state)
    field_sets = [compute_mean(count, running) for count in sets]
    recency = np.exp(-stints.stint_laps / RECENT_STOP_LAPS) * (stints.stops > 0) * running
    fitted = (encode_tyre_kind(stints.tyre) * recency[..., None]).sum(1, keepdims=True)
    on_wets = classify_tyre(last_tyre) == WET
    other_type = np.where(on_wets, fitted[..., :WET].sum(-1), fitted[..., WET])
    return ChoiceFeatures(
        last_tyre=last_tyre,
        compound_owed=estimate_compound_obligation(state),
        soft_sets=sets[SOFT],
        medium_sets=sets[MEDIUM],
        hard_sets=sets[HARD],
        field_soft_sets=field_sets[SOFT],
        field_medium_sets=field_sets[MEDIUM],
        field_hard_sets=field_sets[HARD],
        fitted_soft=fitted[..., SOFT],
        fitted_medium=fitted[..., MEDIUM],
        fitted_hard=fitted[..., HARD],
        fitted_wet=fitted[..., WET],
        switch_share=other_type / running.sum(1, keepdims=True).clip(1) * np.isfinite(stints.tyre),
        field_pitting=compute_mean(stints.pitting, running),
        rivals_stops=_compare_with_rivals(state, stints.stops),
        rival_pitting=_find_rival_pitting(state, stints),
        can_cover=state.rival_stops_this_lap.any(2) & ~state.passed_pit_entry,
        removed_tyre_laps=last_stop.removed_tyre_laps,
        chosen_stop=last_stop.by_choice,
        stop_loss_ratio=last_stop.loss_ratio,
        optional_stop=last_stop.was_optional,
        stay_out_laps=state.stay_out_laps,
    )


def encode_tyre_kind(compound: Array) -> Array:
    """One-hot encode the kind of tyre on a new last axis. An unknown compound is all zeros."""
    return np.asarray(TYRE_KINDS[classify_tyre(compound)] * np.isfinite(compound)[..., None])


def _count_sets(state: RaceState) -> list[Array]:
    """Count each car's sets of each kind of tyre, including the one that it is on."""
    stints = state.chart.stints
    removed = (
        encode_tyre_kind(shift_right(stints.compound)) * state.chart.stops.tyre_change[..., None]
    )
    just_removed = state.stop_count > state.get_latest(stints.stop_count)
    sets = state.get_latest(removed.cumsum(1)) + encode_tyre_kind(state.compound)
    sets += encode_tyre_kind(state.get_latest(stints.compound)) * just_removed[..., None]
    return list(np.moveaxis(sets, -1, 0))


def _find_rival_pitting(state: RaceState, stints: StintFeatures) -> Array:
    """Weigh the nearest rival whose stop the car has yet to answer, by the order a lap ago."""
    position = state.get_latest(state.chart.position, 1)
    distance = fill_nan(np.abs(position[:, :, None] - position[:, None]), np.inf)
    is_unanswered = stints.stops[:, None] > stints.stops[:, :, None]
    is_unanswered &= (stints.pitting & state.running)[:, None]
    is_unanswered &= ~stints.pitting[:, :, None]
    return np.asarray(
        (np.exp((1 - distance.clip(1)) / RIVAL_RANGE_POSITIONS) * is_unanswered).max(2)
    )


def _compare_with_rivals(state: RaceState, stops: Array) -> Array:
    """Average the sign of each rival's stops less the car's, weighted by nearness in position."""
    distance = np.abs(state.position[:, :, None] - state.position[:, None])
    weight_by_distance = np.exp(-np.arange(len(state.car)) / RIVAL_RANGE_POSITIONS)
    weight = weight_by_distance.take(distance) * state.running[:, None]
    return np.asarray(
        (weight * np.sign(stops[:, None] - stops[:, :, None])).sum(2) / weight.sum(2).clip(1e-6)
    )
