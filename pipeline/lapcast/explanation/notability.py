"""Whether the event of a contribution could turn a race, or is routine."""

from lapcast.events import records
from lapcast.explanation import moves
from lapcast.explanation.clauses import order_pair, render_flag_effect, render_slow_stop
from lapcast.explanation.narrator import Contribution
from lapcast.explanation.reasons import Reason
from lapcast.explanation.setbacks import Delay

# Both assumed.
MAX_MOVE_DELAY_LAPS = 2  # from a stop to the change of order that it is cited for
RESTART_EFFECT_LAPS = 12  # after a flag, within which the gap that it closed must cost a position


def is_notable(contribution: Contribution) -> bool:
    """Return whether `contribution` has an event that a turning point may cite."""
    facts = contribution.facts
    match contribution.event:
        case None | records.Restart() | records.Finish():
            return False
        case records.Neutralisation() as flag:
            return flag.lap > 1 and _is_notable_flag(flag, contribution)  # the start says more
        case records.Start() as start:
            before, after = start.position_before or 0, start.position_after or 0
            return abs(after - before) > (0 if 1 in (before, after) else 1)
        case records.PitStop() as stop:
            return _is_notable_stop(stop, contribution)
        case records.StayOut() as stay_out:
            return any(map(contribution.is_nearby, (contribution.rival, stay_out.rival)))
        case records.Overtake() as overtake if not moves.is_contested_pass(facts, overtake):
            return False
        case Delay() | records.PitEntry():  # a later event gives the outcome
            return contribution.span.after.time >= facts.time
    return contribution.is_plausible


def get_other_driver(contribution: Contribution) -> str | None:
    """Return the driver against whom the event's subject gained or lost."""
    is_own = contribution.event and contribution.event.driver == contribution.driver
    return contribution.rival if is_own else contribution.driver


def find_pit_move(contribution: Contribution) -> moves.Move | None:
    """Find the change of order that the stop of `contribution` is part of, in its direction."""
    stop, other = contribution.event, get_other_driver(contribution)
    if not (isinstance(stop, records.PitStop) and other):
        return None
    is_costly = (contribution.value < 0) == (stop.driver == contribution.driver)
    gainer, loser = (other, stop.driver) if is_costly else (stop.driver, other)
    pit_moves = moves.iter_pit_moves(contribution.facts, gainer, loser)
    return next(
        (move for move in pit_moves if 0 < move.lap - stop.lap <= MAX_MOVE_DELAY_LAPS), None
    )


def _is_notable_flag(flag: records.Neutralisation, contribution: Contribution) -> bool:
    """Return whether `flag` followed one car's stop, or cost a position, or still may."""
    facts, rival = contribution.facts, contribution.rival
    if not (rival and render_flag_effect(flag, contribution)):
        return False
    gainer, loser = order_pair(contribution, rival)
    laps = range(flag.lap, flag.lap + RESTART_EFFECT_LAPS + 1)
    is_pending = facts.time - flag.time < RESTART_EFFECT_LAPS * facts.lap_seconds
    return bool(
        facts.find_unanswered_stop(loser, gainer, flag)
        or any(facts.is_ahead(gainer, loser, lap) for lap in laps)
        or (is_pending and not facts.log.list_records(records.Finish))
    )


def _is_notable_stop(stop: records.PitStop, contribution: Contribution) -> bool:
    """Return whether `stop` went wrong, changed the order, or differed from a rival's strategy."""
    facts, other = contribution.facts, get_other_driver(contribution)
    is_own = stop.driver == contribution.driver
    is_costly = (contribution.value < 0) == is_own
    if not (is_own or contribution.is_nearby(stop.driver)):
        return False
    if is_costly and (
        render_slow_stop(stop, facts) or facts.find_collision(stop.driver, stop.start_time)
    ):
        return True
    if not other or (is_own and not contribution.is_nearby(other)):
        return False
    if find_pit_move(contribution):
        return True
    if contribution.reason == Reason.PIT_STOPS:
        return bool(moves.render_extra_stop(facts, stop, other))
    return facts.has_stayed_out(other, stop) or (
        stop.is_type_switch and not facts.has_pit_entry(other, stop.lap, stop.lap)
    )
