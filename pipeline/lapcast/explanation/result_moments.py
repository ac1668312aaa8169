"""The episodes that decided the win and the podium, which are known only after the flag."""

from collections.abc import Iterator

import numpy as np

from lapcast.events import records
from lapcast.explanation.clauses import render_event, render_staying_out
from lapcast.explanation.episodes import Episode, EpisodeBuilder
from lapcast.explanation.key_events import PODIUM_POSITIONS, add_required_episode
from lapcast.explanation.moves import Move, list_moves, render_extra_stop
from lapcast.explanation.reasons import Reason

# All assumed.
MAX_SURPRISE_PODIUM_PROBABILITY = 0.1  # on the grid
MIN_SURPRISE_GRID_POSITION = 6
MIN_EPISODE_COUNT = 3  # a story with fewer also tells the moves for P2 and P3
MAX_PODIUM_RIVAL_POSITIONS = 3  # behind a podium finisher, for a move on that car to be decisive
MIN_START_GAIN_POSITIONS = 3  # for the winner's start to be told, if it ends in the top three
MIN_DECISIVE_GAIN = 0.1  # in the probability of the result that a driver went on to get
MIN_INHERITED_GAIN = 0.3  # the same, from an episode that does not name the driver
MIN_CONTESTED_WIN_GAIN = 0.3  # in the winner's probability, from an extra stop to the flag


def add_result_moments(
    episodes: list[Episode], builder: EpisodeBuilder, only_driver: str | None
) -> None:
    """Add what decided the win and the podium, or only the result of `only_driver`."""
    finishes = builder.facts.log.list_records(records.Finish)
    finishes.sort(key=lambda each: each.position_after or np.inf)
    for finish in finishes[:PODIUM_POSITIONS]:
        if only_driver not in (None, finish.driver):
            continue
        if finish.position_after == 1:
            moments = _add_win_moments(episodes, builder, finishes, only_driver)
        else:
            moments = _add_podium_moments(episodes, builder, finish, finishes)
        if moments:
            moment = max(moments, key=lambda each: each.after.number)
            moment.is_required = True
            moment.outcomes.append(_describe_finish(builder, finish, finishes))


def _add_win_moments(
    episodes: list[Episode],
    builder: EpisodeBuilder,
    finishes: list[records.Finish],
    only_driver: str | None,
) -> list[Episode]:
    """Add the changes of leader and of strategy, and return those that favoured the winner."""
    winner, runner_up = finishes[0].driver, finishes[:2][-1].driver
    moments = [
        add_required_episode(episodes, each)
        for each in _iter_extra_stop(builder, winner, runner_up)
    ]
    for start in builder.facts.list_records(records.Start, winner):
        before, after = start.position_before or 0, start.position_after or np.inf
        if after <= min(before - MIN_START_GAIN_POSITIONS, PODIUM_POSITIONS):
            moments.append(add_required_episode(episodes, builder.cite_event(start, Reason.START)))
    for move in _list_lead_changes(builder, winner):
        if only_driver in (None, move.driver):
            episode = _add_move(episodes, builder, move)
            moments += [episode] * (move.driver == winner)
    moments += _add_gains(episodes, builder, winner, "p_win", may_add=not moments)
    if not moments:
        moments = list(_iter_tyre_split(builder, winner, runner_up))
        episodes += [each for each in moments if not any(map(each.repeats, episodes))]
    return moments


def _add_podium_moments(
    episodes: list[Episode],
    builder: EpisodeBuilder,
    finish: records.Finish,
    finishes: list[records.Finish],
) -> list[Episode]:
    """Add and return what decided P2 or P3, if that was a surprise or the story is short."""
    p_podium = builder.get_series("p_podium", finish.driver)
    is_surprise = (
        (finish.position_before or 0) >= MIN_SURPRISE_GRID_POSITION
        and p_podium[0] < MAX_SURPRISE_PODIUM_PROBABILITY
        and p_podium[-1] > 0.5
    )
    if not is_surprise and len(episodes) >= MIN_EPISODE_COUNT:
        return []
    if move := _find_podium_move(builder, finish, finishes):
        return [_add_move(episodes, builder, move)]
    return _add_gains(episodes, builder, finish.driver, "p_podium") if is_surprise else []


def _add_move(episodes: list[Episode], builder: EpisodeBuilder, move: Move) -> Episode:
    """Require the episode that tells `move`, which is added if there is none."""
    episode, pair = builder.cite_move(move), (move.driver, move.rival)
    for each in episodes:
        if move.reason == Reason.START:
            is_same_moment = each.reason == Reason.START
        else:
            is_same_moment = each.repeats(episode) or (
                each.overlaps(episode)
                and all(each.has_driver_clause(driver) or driver == each.driver for driver in pair)
            )
        if is_same_moment:
            if move.reason in (Reason.START, Reason.PASSES):  # stops would be told twice
                each.clauses = episode.clauses | each.clauses
            elif each.points is None and each.repeats(episode) and _is_rival_omitted(each, move):
                each.clauses = episode.clauses
            each.is_required = True
            return each
    episode.is_required = True
    episodes.append(episode)
    return episode


def _is_rival_omitted(episode: Episode, move: Move) -> bool:
    """Return whether the only clause of `episode` is against a car other than the move's rival."""
    return len(set(episode.clauses.values())) == 1 and not episode.has_driver_clause(move.rival)


def _add_gains(
    episodes: list[Episode], builder: EpisodeBuilder, driver: str, column: str, may_add: bool = True
) -> list[Episode]:
    """Return the `episodes` in which `column` rose for `driver`, or add the largest such gain."""

    def is_decisive(episode: Episode) -> bool:
        min_gain = MIN_DECISIVE_GAIN if episode.has_driver_clause(driver) else MIN_INHERITED_GAIN
        return episode.compute_change(column, driver) >= min_gain

    if (gains := list(filter(is_decisive, episodes))) or not may_add:
        return gains
    gain = next(filter(is_decisive, builder.iter_gains(driver, column, MIN_DECISIVE_GAIN)), None)
    if not gain:
        return []
    for each in episodes:
        if each.repeats(gain) or (each.overlaps(gain) and each.reason == gain.reason):
            if gain.reason == Reason.START:
                each.clauses |= gain.clauses
            return [each]
    episodes.append(gain)
    return [gain]


def _list_lead_changes(builder: EpisodeBuilder, winner: str) -> list[Move]:
    """List the last move by which each contender lost P1, and by which `winner` took it."""
    facts, changes, winner_moves = builder.facts, [], []
    positions = np.array([lap["position"] for lap in builder.laps])
    for car in np.flatnonzero((positions == 1).any(0)).tolist():
        rival = builder.drivers[car]
        moves = [
            move
            for driver in builder.drivers
            for move in list_moves(facts, driver, rival)
            if move.position == 1 and _is_contender(builder, move, car)
        ]
        winner_moves += [move for move in moves if move.driver == winner]
        # Of the cars that get ahead in one round of stops, only one takes the lead.
        moves = [move for move in moves if facts.get_position(move.driver, move.lap) == 1]
        if moves and rival != winner:
            changes.append(max(moves, key=lambda move: move.lap))
    return changes + sorted(winner_moves, key=lambda move: move.lap)[-1:]


def _is_contender(builder: EpisodeBuilder, move: Move, car: int) -> bool:
    """Return whether a podium was likely for `car`, around `move` or at the flag."""
    episode = builder.cite_move(move)
    laps = episode.before, episode.after, builder.laps[-1]
    return any(lap["p_podium"][car] > 0.5 for lap in laps)


def _find_podium_move(
    builder: EpisodeBuilder, finish: records.Finish, finishes: list[records.Finish]
) -> Move | None:
    """Find the last move into the position of `finish`, on a car that finishes just behind.

    For P2 it may be a move for P3 on the car that finishes there, made during a round of stops.
    """
    position = finishes.index(finish) + 1
    moves = [
        move
        for rival in finishes[position : position + MAX_PODIUM_RIVAL_POSITIONS]
        for move in list_moves(builder.facts, finish.driver, rival.driver)[-1:]
        if move.position == position or move.position == rival.position_after == PODIUM_POSITIONS
    ]
    return max(moves, key=lambda move: move.lap, default=None)


def _iter_extra_stop(builder: EpisodeBuilder, winner: str, runner_up: str) -> Iterator[Episode]:
    """Yield a stop that only one of the first two made, if both were then contesting the win."""
    for driver, rival in ((winner, runner_up), (runner_up, winner)):
        for stop in builder.facts.list_records(records.PitStop, driver)[-1:]:
            episode = builder.cite_event(stop, Reason.PIT_STOPS)
            episode.driver, episode.after = winner, builder.laps[-1]
            is_contested = episode.compute_change("p_win") >= MIN_CONTESTED_WIN_GAIN
            clause = render_extra_stop(builder.facts, stop, rival)
            if clause and is_contested and stop.position_before in (1, 2):
                episode.clauses[stop] = clause
                yield episode


def _iter_tyre_split(builder: EpisodeBuilder, winner: str, runner_up: str) -> Iterator[Episode]:
    """Yield the winner's last switch of tyre type, if `runner_up` stayed out and took the lead."""
    facts = builder.facts
    switches = [each for each in facts.list_records(records.PitStop, winner) if each.is_type_switch]
    for stop in switches[-1:]:
        if facts.has_stayed_out(runner_up, stop) and facts.is_ahead(
            runner_up, winner, stop.lap + 1
        ):
            episode = builder.cite_event(stop, Reason.WEATHER)
            stay_out = render_staying_out(runner_up, stop, facts)
            episode.clauses[stop] = f"{render_event(stop, facts)}, while {stay_out}"
            episode.states_change = episode.compute_change("p_win") > 0
            yield episode


def _describe_finish(
    builder: EpisodeBuilder, finish: records.Finish, finishes: list[records.Finish]
) -> str:
    position, grid = finish.position_after, finish.position_before
    text = f"{finish.driver} goes on to take the flag in P{position}"
    starts = builder.facts.list_records(records.Start, finish.driver)
    if grid and grid != position and not any(start.from_pit_lane for start in starts):
        text += f" from P{grid} on the grid"
    for each in finishes:
        if position == 1 and each.position_after == 2 and each.gap_seconds:
            text += f", {each.gap_seconds:.1f} s ahead of {each.driver}"
    return f"{text}."
