"""The turning points of a race, or of one driver's race. Each cites at least one event."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lapcast.events import records
from lapcast.events.log import EventLog
from lapcast.explanation import key_events
from lapcast.explanation.episodes import PODIUM_WEIGHT, Episode, EpisodeBuilder
from lapcast.explanation.laps import LapForecast
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.reasons import Reason
from lapcast.explanation.result_moments import add_result_moments
from lapcast.explanation.spans import find_spans

# All assumed.
MIN_EFFECT_WINS = 0.12  # weighted probability transferred between drivers
MIN_PROBABILITY_CHANGES = {"p_win": 0.1, "p_podium": 0.3}  # for the driver of a turning point
MIN_DRIVER_EFFECT_FRACTION = 0.05  # of a driver's peak expected points
MIN_DRIVER_EFFECT_POINTS = 0.3
MIN_STATED_PROBABILITY_CHANGE = 0.05  # a smaller change is stated in points
MIN_STATED_POINTS = 1.0  # a smaller change is not stated
MIN_COUNTERPART_SHARE = 0.5  # of the driver's change, for an opposite change to be stated
MAX_TURNING_POINT_COUNT = 6  # exceeded only by required episodes
MIN_OPTIONAL_COUNT = 3  # of the largest episodes, which required ones do not displace
OUTCOME_NAMES = {"p_win": "winning", "p_podium": "a podium"}
RULING_TITLE = "Ruling"


class TurningPoint(NamedTuple):
    """One driver's forecast change from `from_lap` to `to_lap`. The field names are JSON keys."""

    from_lap: int
    to_lap: int
    driver: str
    p_win_before: float
    p_win_after: float
    p_podium_before: float
    p_podium_after: float
    reason: str
    cause: str
    sentence: str  # the cause, followed by the change in the forecast
    is_post_race: bool = False  # a ruling, after which the probabilities are the official result


def find_turning_points(
    narrator: Narrator, lap: int, driver: str | None = None, official_log: EventLog | None = None
) -> list[TurningPoint]:
    """Find the turning points as known on `lap`, largest first.

    Args:
        narrator: Explains the race's forecasts.
        lap: The last lap to use.
        driver: Whose expected points to follow. By default, the win and the podium are followed.
        official_log: A log with the official result's rulings, if those are to be told.
    """
    if not narrator.steps or lap < narrator.steps[0].after.number:
        return []
    builder, official_log = EpisodeBuilder(narrator, lap), official_log or EventLog()
    episodes = _select_distinct(
        _iter_driver_episodes(builder, driver) if driver else _iter_episodes(builder)
    )
    key_events.add_retirements(episodes, builder, driver)
    if not driver:
        key_events.add_major_penalties(episodes, builder)
    ranked = []
    for ruling in key_events.list_rulings(official_log, driver):
        if penalty_episode := key_events.explain_penalty(builder, ruling):
            key_events.add_required_episode(episodes, penalty_episode)
        else:
            ranked.append(_build_ruling_point(ruling, builder.laps[-1], official_log))
    add_result_moments(episodes, builder, driver)
    key_events.add_late_collisions(episodes, builder.facts, official_log)
    optional = [each for each in episodes if not each.is_required]
    free_count = MAX_TURNING_POINT_COUNT - len(ranked) - (len(episodes) - len(optional))
    dropped = optional[max(free_count, MIN_OPTIONAL_COUNT) :]
    ranked += [
        (_measure_effect(each, bool(driver)), _build_turning_point(each, bool(driver)))
        for each in episodes
        if each not in dropped
    ]
    return [point for _, point in sorted(ranked, key=lambda pair: -pair[0])]


def _select_distinct(candidates: Iterator[Episode]) -> list[Episode]:
    """Select the first `MAX_TURNING_POINT_COUNT` of `candidates` that repeat no earlier one."""
    episodes: list[Episode] = []
    for episode in candidates:
        is_covered = episode.points is None and any(
            each.reason == episode.reason and each.overlaps(episode) for each in episodes
        )
        if not (is_covered or any(map(episode.repeats, episodes))):
            episodes.append(episode)
        if len(episodes) == MAX_TURNING_POINT_COUNT:
            break
    return episodes


def _iter_episodes(builder: EpisodeBuilder) -> Iterator[Episode]:
    """Yield the episodes that most changed the win and the podium, by priority."""
    values = np.array([[lap["p_win"], PODIUM_WEIGHT * lap["p_podium"]] for lap in builder.laps])
    series = values.reshape(len(values), -1)
    for first, last in find_spans(builder.laps, series, 2 * MIN_EFFECT_WINS):
        driver = builder.drivers[np.abs(values[last] - values[first]).sum(0).argmax()]
        if (episode := builder.explain_span(driver, first, last)) and _is_large(episode):
            yield episode
    # A span tells its largest events only, so the others in it are tried one by one.
    for event in builder.facts.log:
        if isinstance(event, records.TimeLoss | records.Penalty) or (
            isinstance(event, records.Overtake) and event.position_after == 1
        ):
            first, last = builder.find_window(event)
            window = Episode(event.driver, builder.laps[first], builder.laps[last], Reason.PACE)
            episode = builder.explain_span(event.driver, first, last) if _is_large(window) else None
            if episode and event in episode.clauses:
                yield episode


def _is_large(episode: Episode) -> bool:
    column = episode.select_outcome_column()
    return abs(episode.compute_change(column)) >= MIN_PROBABILITY_CHANGES[column]


def _iter_driver_episodes(builder: EpisodeBuilder, driver: str) -> Iterator[Episode]:
    """Yield the episodes that most changed the expected points of `driver`, largest first."""
    peak_points = builder.get_series("expected_points", driver).max()
    min_points = max(MIN_DRIVER_EFFECT_FRACTION * peak_points, MIN_DRIVER_EFFECT_POINTS)
    return builder.iter_driver_episodes(driver, min_points)


def _measure_effect(episode: Episode, in_points: bool) -> float:
    """Measure `episode` in its driver's points, or else in wins transferred between drivers."""
    if in_points:
        return abs(episode.points or episode.compute_change("expected_points"))
    win, podium = (np.abs(episode.compute_changes(column)).sum() / 2 for column in OUTCOME_NAMES)
    return float(win + PODIUM_WEIGHT * podium)


def _build_turning_point(episode: Episode, in_points: bool) -> TurningPoint:
    car = episode.after.drivers.index(episode.driver)
    before, after = episode.before.get_row(car), episode.after.get_row(car)
    events = sorted(
        episode.clauses, key=lambda event: (event.lap, event.start_time, event.position_after or 0)
    )
    text = "; ".join(dict.fromkeys(episode.clauses[event] for event in events))
    cause = f"{text[0].upper()}{text[1:]}."
    sentences = cause, _describe_change(episode, in_points), *episode.outcomes
    return TurningPoint(
        episode.before.number,
        episode.after.number,
        episode.driver,
        before["p_win"],
        after["p_win"],
        before["p_podium"],
        after["p_podium"],
        reason=episode.reason.title,
        cause=cause,
        sentence=" ".join(filter(None, sentences)),
    )


def _describe_change(episode: Episode, in_points: bool) -> str:
    """Describe the change for the episode's driver, and the largest opposite change."""
    drivers, column = episode.after.drivers, episode.select_outcome_column()
    car, changes = drivers.index(episode.driver), episode.compute_changes(column)
    if not episode.states_change:
        return ""
    if episode.points:
        verb = "gains" if episode.points > 0 else "costs"
        return f"That {verb} {episode.driver} {abs(episode.points):.1f} points."
    if in_points or abs(changes[car]) < MIN_STATED_PROBABILITY_CHANGE:
        before, after = (lap["expected_points"][car] for lap in (episode.before, episode.after))
        text = f"{episode.driver}'s forecast goes from {before:.1f} points to {after:.1f}."
        return text if abs(after - before) >= MIN_STATED_POINTS else ""

    def format_range(index: int) -> str:
        return f"from {episode.before[column][index]:.0%} to {episode.after[column][index]:.0%}"

    text = f"{episode.driver}'s chance of {OUTCOME_NAMES[column]} goes {format_range(car)}"
    shares = -changes / changes[car]
    if shares[other := int(shares.argmax())] >= MIN_COUNTERPART_SHARE:
        text += f", and {drivers[other]}'s {format_range(other)}"
    return f"{text}."


def _build_ruling_point(
    ruling: key_events.Ruling, last_lap: LapForecast, official_log: EventLog
) -> tuple[float, TurningPoint]:
    """Build the turning point of a ruling after the race, with its effect in wins."""
    row, position = last_lap.get_row(last_lap.drivers.index(ruling.driver)), ruling.position_after
    p_win, p_podium = float(position == 1), float((position or 99) <= key_events.PODIUM_POSITIONS)
    is_promotion = (position or 99) < (ruling.position_before or 0)
    successors = [
        each.description
        for each in official_log.list_records(records.Reclassification)
        if each.position_after == ruling.position_before and not is_promotion
    ]
    text = " ".join([ruling.description, *successors])
    effect = abs(p_win - row["p_win"]) + PODIUM_WEIGHT * abs(p_podium - row["p_podium"])
    return effect, TurningPoint(
        from_lap=last_lap.number - 1,
        to_lap=last_lap.number,
        driver=ruling.driver,
        p_win_before=row["p_win"],
        p_win_after=p_win,
        p_podium_before=row["p_podium"],
        p_podium_after=p_podium,
        reason=RULING_TITLE,
        cause=text,
        sentence=text,
        is_post_race=True,
    )
