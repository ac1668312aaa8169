"""The retirements, penalties and rulings that a story includes, however small their effect."""

from itertools import chain

from lapcast.events import records
from lapcast.events.log import EventLog
from lapcast.explanation.clauses import FAILURE_LAPS, render_event
from lapcast.explanation.episodes import Episode, EpisodeBuilder
from lapcast.explanation.facts import RaceFacts
from lapcast.explanation.reasons import Reason

PODIUM_POSITIONS = 3
# The rest are assumed.
FRONT_RUNNER_POSITIONS = 4
MAX_RETIREMENT_POSITION = 5
MIN_FRONT_RUNNER_PODIUM_PROBABILITY = 0.25
MIN_MAJOR_PENALTY_SECONDS = 10.0

Ruling = records.Disqualification | records.Reclassification


def add_required_episode(episodes: list[Episode], required: Episode) -> Episode:
    """Append `required` to `episodes`, or merge it into one that tells the same moment.

    Returns:
        The episode that now tells it.
    """
    same_events = (each for each in episodes if each.repeats(required))
    drivers = {required.driver, *(event.rival for event in required.clauses)}
    concurrent = (
        each
        for each in episodes
        if each.overlaps(required)
        and (
            each.reason == required.reason
            or each.driver in drivers
            or any(required.driver in event.involved_drivers for event in each.clauses)
        )
    )
    episode = next(chain(same_events, concurrent), required)
    if episode is required:
        episodes.append(required)
    else:
        episode.clauses = required.clauses | episode.clauses
        episode.outcomes += required.outcomes
    episode.is_required = True
    return episode


def add_retirements(episodes: list[Episode], builder: EpisodeBuilder, driver: str | None) -> None:
    """Add the retirement of `driver`, or with None, that of each front-runner."""
    facts = builder.facts
    for event in facts.log:
        if not isinstance(event, records.Retirement | records.Disqualification):
            continue
        resumptions = facts.list_records(records.Resumption, event.driver)
        if driver not in (None, event.driver) or any(
            each.time > event.time for each in resumptions
        ):
            continue
        episode = builder.cite_event(event, Reason.RETIREMENTS)
        for loss in facts.list_records(records.TimeLoss, event.driver):
            has_dropped = (loss.position_after or 0) > (loss.position_before or 0)
            if has_dropped and 0 < event.lap - loss.lap <= FAILURE_LAPS:
                episode.clauses[loss] = render_event(loss, facts)
        first = min(builder.find_window(each)[0] for each in episode.clauses)
        episode.before, car = builder.laps[first], builder.drivers.index(event.driver)
        if (
            driver
            or episode.before["position"][car] <= MAX_RETIREMENT_POSITION
            or episode.before["p_podium"][car] >= MIN_FRONT_RUNNER_PODIUM_PROBABILITY
        ):
            clauses = add_required_episode(episodes, episode).clauses
            clauses[event] = episode.clauses[event]
            for start in facts.list_records(records.Start, event.driver):
                clauses.pop(start, None)  # the positions lost on the way to retiring


def add_late_collisions(episodes: list[Episode], facts: RaceFacts, official_log: EventLog) -> None:
    """Render each cited retirement again, with any collision reported after the last lap."""
    if not facts.log.list_records(records.Finish):
        return
    facts = facts.extend_log(official_log)
    for episode in episodes:
        for event in episode.clauses:
            if isinstance(event, records.Retirement):
                episode.clauses[event] = render_event(event, facts)


def add_major_penalties(episodes: list[Episode], builder: EpisodeBuilder) -> None:
    """Add the penalties of `MIN_MAJOR_PENALTY_SECONDS` or more for cars in a podium position."""
    by_driver: dict[str, Episode] = {}
    for penalty in builder.facts.log.list_records(records.Penalty):
        episode = builder.cite_event(penalty, Reason.PENALTIES)
        position = episode.before["position"][builder.drivers.index(penalty.driver)]
        is_major = not penalty.seconds or penalty.seconds >= MIN_MAJOR_PENALTY_SECONDS
        if is_major and position <= PODIUM_POSITIONS:
            first = by_driver.setdefault(penalty.driver, episode)
            first.after, first.clauses = episode.after, first.clauses | episode.clauses
    for episode in by_driver.values():
        add_required_episode(episodes, episode)


def list_rulings(official_log: EventLog, driver: str | None) -> list[Ruling]:
    """List the official result's changes for `driver`, or with None, a front-runner's demotions."""
    disqualifications = official_log.list_records(records.Disqualification)
    rulings: list[Ruling] = [each for each in disqualifications if each.is_post_race]
    rulings += official_log.list_records(records.Reclassification)
    if driver:
        return [each for each in rulings if each.driver == driver]
    return list(filter(_is_major_demotion, rulings))


def explain_penalty(builder: EpisodeBuilder, ruling: Ruling) -> Episode | None:
    """Cite the unserved penalty that `ruling` applies; None if it was decided after the race."""
    finishes = builder.facts.list_records(records.Finish, ruling.driver)
    penalties = builder.facts.list_records(records.Penalty, ruling.driver)
    is_demoted = (ruling.position_after or 0) > (ruling.position_before or 0)
    if not (is_demoted and penalties and finishes and finishes[0].penalty_seconds):
        return None
    episode = builder.cite_event(penalties[-1], Reason.PENALTIES)
    episode.outcomes.append(ruling.description)
    return episode


def _is_major_demotion(ruling: Ruling) -> bool:
    """Return whether `ruling` changes the podium, or costs the next car several positions."""
    before, after = ruling.position_before, ruling.position_after
    if not before or before > FRONT_RUNNER_POSITIONS:
        return False
    return after is None or after > before + (0 if before <= PODIUM_POSITIONS else PODIUM_POSITIONS)
