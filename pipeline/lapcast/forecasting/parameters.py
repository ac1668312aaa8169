"""The coefficients of the forecast's arithmetic, which `lapcast train` fits by likelihood."""

from typing import NamedTuple


class ModelParameters(NamedTuple):
    """Positive coefficients. Each default is the median of the fit's log-normal prior.

    A `ratio` multiplies a quantity, and an `exponent` applies to the input in its name.
    """

    # The number of stops.
    log_odds_per_further_stop: float = 4.0
    stop_laps_left_exponent: float = 2.0  # on the odds
    log_odds_per_stop_over_field: float = 0.5
    max_stops_over_field: float = 0.5  # that count toward those log-odds
    passable_log_difficulty: float = 0.8  # beyond this, a position is hardly ever won back
    blocked_log_odds: float = 3.0  # against a stop that loses a position, per unit beyond that
    sprint_log_odds: float = 2.0  # against a stop in a sprint
    cover_odds: float = 0.15  # that a car just behind answers an unexpected stop on the same lap
    urgent_cover_odds: float = 2.0  # the same under a flag or in the wet
    cover_range_seconds: float = 60.0  # the gap over which that probability decays
    cheap_stop_odds_ratio: float = 2.0  # for a car in the points, against the booster's
    recent_choice_laps: float = 4.0  # over which a team stands by the tyres that it has fitted
    # A change between wet tyres and slicks is certain from this share, loss a lap and laps left.
    switch_share: float = 0.25
    switch_loss_seconds: float = 8.0
    switch_laps: float = 6.0

    # What stops and tyres cost.
    implied_wear_weight: float = 0.6  # of the wear that usual stops imply, against lap times
    undercut_seconds: float = 1.5  # lost on old tyres, to rivals who have made their stop
    tyre_weight: float = 0.5  # the share of a difference in tyre cost that shows at the flag
    chosen_stop_weight: float = 0.7  # the share of a chosen stop's cost that its team recovers
    wrong_tyre_laps: float = 1.5  # before the change, for a car that does stop
    queue_spacing_seconds: float = 0.35  # between the cars in a safety car's queue
    queue_gap_share: float = 0.05  # that a safety car leaves, as not every car catches the queue

    # The logistic scale of a comparison between two cars, in the net position.
    net_scale_seconds: float = 1.2
    net_scale_seconds_wet: float = 1.0  # added with the whole field on wet tyres
    net_scale_seconds_per_stop: float = 3.0  # for each stop by which the two differ
    unmeasured_stop_seconds: float = 2.0  # the error in a gap, until a split measures the stop
    defence_seconds: float = 1.3  # the advantage of being in front
    separation_seconds_per_lap: float = 0.45  # between neighbouring cars that leave a queue
    separation_stop_weight: float = 2.0  # a stop to come divides the laps for that by 1 + this
    open_spacing_seconds: float = 5.0  # between neighbours, in a field that has spread out

    # The score. The fastest cars manage their pace, so their lap times understate it.
    managed_pace_seconds: float = 0.8  # a lap faster than the field
    pace_reserve_share: float = 1.6  # of the advantage beyond that threshold
    dominance_points: float = 12.0  # recent points above the field's mean
    dominance_seconds_per_point: float = 0.3  # a lap, beyond that threshold
    race_day_seconds_per_point: float = 0.05  # a lap, times `race_day_gain`
    lap_noise_seconds: float = 1.5  # that a lap may lose to the field with no incident
    position_difficulty_exponent: float = 0.5
    wet_input_ratio: float = 2.0  # on pace and position
    score_ratio: float = 1.65  # pairs of close cars, which fit the linear score, do not set it
    score_race_left_exponent: float = 0.1
    score_wet_ratio: float = 0.5

    # The error in a finish time.
    scale_ratio: float = 0.64  # of the pairwise scale
    scale_race_left_exponent: float = 0.4
    scale_position_exponent: float = 0.14
    scale_wet_ratio: float = 0.5
    scale_season_exponent: float = 0.2  # on the dispersion of the results so far
    wide_odds: float = 0.25  # of the component that widens with a deficit
    wide_scale_per_deficit: float = 0.18  # per second behind the median car
    incident_odds: float = 0.08
    incident_race_left_exponent: float = 0.3
    incident_position_exponent: float = 0.6
    incident_seconds: float = 25.0  # the median loss
    retirement_odds_ratio: float = 1.0  # against the booster's
    retirement_position_exponent: float = 0.25  # on the odds, and negated
