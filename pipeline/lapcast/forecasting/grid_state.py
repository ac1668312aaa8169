"""Builds the simulator's inputs from the plans, tyre costs and constants of the forecast."""

import numpy as np

from lapcast.features.inputs import FeatureInputs
from lapcast.features.pre_race import Knowledge
from lapcast.features.rows import FeatureRows, build_feature_rows
from lapcast.features.tyre_choices import TYRE_KINDS
from lapcast.forecasting.finish_times import build_model_rows, predict_finish_times
from lapcast.forecasting.model import select_model
from lapcast.forecasting.strategy.plans import compute_tyre_weight
from lapcast.forecasting.strategy.schedules import (
    HARDNESS_BY_KIND,
    PLAN_STOP_COUNTS,
    build_schedules,
)
from lapcast.forecasting.strategy.stints import TyreCosts
from lapcast.priors import Priors
from lapcast.priors.race_pace import MEDIUM, RACE_DAY_SD_PERCENT
from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.state import RaceState
from lapcast.simulation.state import GridPlans, SimulationState

PACE_SCALE_FACTOR = 1.3  # assumed: leaders manage their pace, so lap times understate pace gaps


def build_grid_state(race: Race, knowledge: Knowledge, priors: Priors) -> SimulationState:
    """Build the state on the starting grid, from only the race's entries, circuit and distance."""
    key, circuit_id = race.key, race.circuit_id
    unstarted = Race(key, race.name, circuit_id, race.distance, 0.0, race.source, race.entries)
    form, pace_posterior, circuit = knowledge
    inputs = FeatureInputs(
        RaceState(unstarted, np.zeros(1)),
        form,
        pace_posterior,
        circuit,
        priors.estimate_season_factors(key),
    )
    model = select_model(key, priors.model_directory)
    rows = build_model_rows(_assume_dry_start_on_mediums(build_feature_rows(inputs)), model)

    race_spec = reference_data.get_race_spec(key, circuit_id)
    schedules = build_schedules(rows, model, race_spec.max_stint_laps)
    tyre_costs = TyreCosts(rows, TYRE_KINDS[MEDIUM], model.parameters.implied_wear_weight)
    new_tyre_pace, wear = np.mean([tyre_costs.describe_set(kind) for kind in TYRE_KINDS], (2, 3)).T
    seconds_per_percent = race_spec.lap_seconds / 100
    race_day_covariance = RACE_DAY_SD_PERCENT**2 * np.eye(len(race.entries))
    return SimulationState(
        circuit=circuit,
        distance=race.distance,
        grand_prix_laps=int(rows.grand_prix_laps[0, 0]),
        max_stint_laps=race_spec.max_stint_laps,
        grid=race.grid.astype(float),
        pace=seconds_per_percent * PACE_SCALE_FACTOR * pace_posterior.race_pace,
        pace_covariance=seconds_per_percent**2
        * (pace_posterior.race_covariance + race_day_covariance),
        hazard=pace_posterior.hazard,
        hazard_sd=pace_posterior.hazard_sd,
        plans=GridPlans(
            MEDIUM, schedules.probability, PLAN_STOP_COUNTS, schedules.kinds, schedules.stop_lap_cdf
        ),
        new_tyre_pace=new_tyre_pace,
        wear=wear,
        tyre_weight=float(compute_tyre_weight(rows, model.parameters).mean()),
        stop_cost_seconds=float(rows.stop_cost.mean()),
        queue_spacing_seconds=model.parameters.queue_spacing_seconds,
        incident_probability=predict_finish_times(rows, model).incident_probability[0],
        incident_seconds=model.parameters.incident_seconds,
    )


def _assume_dry_start_on_mediums(features: FeatureRows) -> FeatureRows:
    """Fill in the weather and the starting tyres, which are not known before lights out."""
    zeros = np.zeros_like(features.running)
    hardness = zeros + HARDNESS_BY_KIND[MEDIUM]
    return features.replace(
        rain=zeros,
        field_on_wets=zeros,
        wets_against_field=zeros,
        tyre=hardness,
        last_tyre=hardness,
        field_tyre=hardness,
        medium_sets=zeros + 1,
        field_medium_sets=zeros + 1,
    )
