"""The clause templates. Every clause names its subject, and states only records and lap times.

A clause for a trend states a measured gain of time, or says that our estimate changed.
"""

from statistics import median

from lapcast.events import records
from lapcast.events.records import FLAG_NAMES, join_names
from lapcast.explanation.facts import RECENT_STOP_LAPS, RaceFacts, is_same_type
from lapcast.explanation.reasons import Reason
from lapcast.explanation.setbacks import PositionLoss
from lapcast.explanation.shares import Share
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag

# All assumed.
MIN_SLOW_STOP_SECONDS = 2.0  # over the field's median time in the pit lane
MIN_GAIN_SECONDS = 0.5  # for a trend to be stated as time gained
MIN_CLOSED_GAP_SECONDS = 3.0  # a safety car leaves a smaller gap about as it is
MIN_QUEUE_STOP_COUNT = 4  # on one lap, for a stop to be compared with those too
MAX_GAP_SECONDS = 60.0  # a larger gap may be a lap, which a safety car does not close
CONFIRMATION_LAPS = 2.0  # for which a car has counted as out, to be called retired
FAILURE_LAPS = 2  # before a retirement, in which the car may already be slowing
MIN_SCALE_GROWTH = 1.05  # of the error scale, for a forecast to be called less certain
MIN_STOP_PROBABILITY_CHANGE = 0.15
ESTIMATE_SUBJECTS = {
    Reason.PIT_STOPS: "strategy",
    Reason.PACE: "pace",
    Reason.TYRES: "tyres",
}


def render_clause(share: Share) -> str:
    """Render the event or trend of `share`, with no full stop."""
    if share.event is None:
        return _render_trend(share)
    match share.event:
        case records.Start() as start:
            return render_event(start, share.facts) + _render_start_estimate(start, share)
        case records.PitStop() as stop:
            return _render_stop_share(stop, share)
        case records.Retirement() as event if event.driver == share.driver:
            row = share.span.after.get_row(share.span.after.drivers.index(share.driver))
            scores = row["classified"] and row["expected_points"] and not row[FeatureRows.running]
            suffix = ", having gone far enough to be classified" if scores else ""
            return render_event(event, share.facts) + suffix
        case records.StayOut() as stay_out:
            return _render_stay_out(stay_out, share)
        case records.Neutralisation() as event:
            return _render_neutralisation(event, share)
        case records.Restart() as event:
            text = f"the race restarts on lap {event.lap}"
            return text + (_render_position_change(share) or _render_preference(share))
        case event:
            return render_event(event, share.facts)


def render_event(event: records.Event, facts: RaceFacts) -> str:
    """Render `event` without reference to another driver's forecast."""
    driver, on_lap = event.driver, f"on lap {event.lap}"
    match event:
        case records.Start():
            text = _render_start(event) + _render_start_cause(event, facts)
        case records.PitStop():
            text = _render_stop(event, facts)
        case records.Overtake():
            is_direct = event.position_after == event.rival_position_before
            position = f" for P{event.position_after}" * is_direct
            text = f"{driver} passes {event.rival}{position} {on_lap}"
        case records.PitEntry():
            text = f"{driver} enters the pit lane{_render_origin(event)} {on_lap}"
            text += _render_flag(event.flag, facts)
        case records.Undercut():
            outcome = "and undercuts" if event.succeeded else "but stays behind"
            text = f"{driver} stops {on_lap} {outcome} {event.rival}"
            text += f", who stops on lap {event.rival_lap}"
        case records.TimeLoss():
            verb = "spins and loses" if event.is_spin else "loses"
            text = f"{driver} {verb} {_render_duration(event.lost_seconds)} {on_lap}"
            text += _render_incident(driver, facts.find_incident(event)) + _render_drop(event)
        case records.Penalty():
            name = f"{event.seconds:.0f} s" if event.seconds else event.penalty_type
            text = f"{driver} gets a {name} penalty {on_lap}"
            text += f" ({event.reason})" if event.reason else ""
        case records.Retirement():
            text = _render_retirement(event, facts)
        case records.Finish():
            text = f"{driver} takes the flag in P{event.position_after}"
            if event.penalty_seconds:
                text += f", with a {event.penalty_seconds:.0f} s penalty to be added"
        case records.PenaltyServed():
            text = f"{driver} serves a penalty in the pit lane {on_lap}"
        case records.Resumption():
            text = _render_resumption(event, facts)
        case PositionLoss():
            incident = _render_incident(driver, facts.find_incident(event))
            text = event.description.removesuffix(".") + incident
        case _:
            text = event.description
    return text.removesuffix(".")


def _render_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if round(seconds) < 100 else f"{seconds / 60:.1f} minutes"


def _has_dropped(event: records.Event) -> bool:
    return (event.position_after or 0) > (event.position_before or float("inf"))


def _render_drop(event: records.Event) -> str:
    text = f", and drops from P{event.position_before} to P{event.position_after}"
    return text * _has_dropped(event)


def _render_start(start: records.Start) -> str:
    before, after = start.position_before, start.position_after
    if not before or start.from_pit_lane:
        return f"{start.driver} ends lap 1 in P{after}"
    if before == after:
        return f"{start.driver} holds P{after} on lap 1"
    verb = "drops" if _has_dropped(start) else "climbs"
    return f"{start.driver} {verb} from P{before} to P{after} on lap 1"


def _render_start_cause(start: records.Start, facts: RaceFacts) -> str:
    for change in facts.list_records(records.TyreChange, start.driver):
        if change.occasion == "formation lap" and change.compound_after:
            return f" after changing to {change.compound_after} tyres on the formation lap"
    return _render_incident(start.driver, facts.find_incident(start)) * _has_dropped(start)


def _render_start_estimate(start: records.Start, share: Share) -> str:
    """Render the change of estimate, if the driver's own start does not account for the value."""
    has_climbed = (start.position_after or 0) < (start.position_before or 0)
    is_consistent = not _has_dropped(start) if share.value > 0 else _has_dropped(start)
    if start.driver != share.driver or is_consistent:
        return ""
    return f", {'but' if has_climbed or share.value > 0 else 'and'} {_render_estimate(share)}"


def _render_origin(event: records.Event) -> str:
    return f" from P{event.position_before}" if event.position_before else ""


def _render_incident(driver: str | None, incident: records.Incident | None) -> str:
    others = [each for each in incident.drivers if each != driver] if incident else []
    if not (incident and others):
        return ""
    noun = "a collision" if incident.is_collision else "an incident"
    return f" after {noun} with {join_names(others)}"


def _render_resumption(event: records.Resumption, facts: RaceFacts) -> str:
    """Render the positions that the delay cost, once the car has completed that lap."""
    driver = event.driver
    exits = facts.log.select(until=event.time).list_records(records.Retirement)
    for lap in [each.lap for each in exits if each.driver == driver][-1:]:
        before, after = (facts.get_position(driver, each) for each in (lap - 1, lap))
        if before and after and after > before:
            return f"{driver} drops from P{before} to P{after} on lap {lap} after a long delay"
    return f"{driver} is running again after a long delay"


def _render_retirement(event: records.Retirement, facts: RaceFacts) -> str:
    """Render a retirement, which is only a halt until the car has been out for some time."""
    losses = facts.list_records(records.TimeLoss, event.driver)
    has_slowed = any(
        _has_dropped(each) and 0 < event.lap - each.lap <= FAILURE_LAPS for each in losses
    )
    verb = "retires" if has_slowed or event.lap == 1 else f"retires{_render_origin(event)}"
    is_recent = facts.time - event.time < CONFIRMATION_LAPS * facts.lap_seconds
    if is_recent and not facts.log.list_records(records.Finish):
        verb = "stays in the pits" if event.in_pit_lane else "comes to a halt"
    incident = _render_incident(event.driver, facts.find_incident(event) or event.incident)
    return f"{event.driver} {verb} on lap {event.lap}{incident}"


def _render_flag(flag: Flag, facts: RaceFacts) -> str:
    if flag not in NEUTRALISING_FLAGS:
        return ""
    if any(each.is_inferred for each in facts.log.list_records(records.Neutralisation)):
        return " with the field slow"
    return f" under the {FLAG_NAMES[flag]}"


def _render_stop(stop: records.PitStop, facts: RaceFacts) -> str:
    tyres = f" for {stop.compound_after} tyres" if stop.compound_after else ""
    return f"{stop.driver} stops{tyres} on lap {stop.lap}{_render_flag(stop.flag, facts)}"


def _render_stop_share(stop: records.PitStop, share: Share) -> str:
    """Render a stop, what went wrong if it was costly, and its outcome against the other car."""
    facts, is_own = share.facts, stop.driver == share.driver
    is_costly = (share.value < 0) == is_own
    text = _render_stop(stop, facts)
    if is_costly:
        text += _render_incident(stop.driver, facts.find_collision(stop.driver, stop.start_time))
        text += render_slow_stop(stop, facts)
    other = share.rival if is_own else share.driver
    if not other:
        return text
    if share.reason != Reason.PIT_STOPS and facts.has_stayed_out(other, stop):
        return f"{text}, while {render_staying_out(other, stop, facts)}"
    for earlier in facts.list_records(records.PitStop, other) * stop.is_type_switch:
        is_matched = earlier.is_type_switch and is_same_type(
            earlier.compound_after, stop.compound_after
        )
        if is_matched and 0 < stop.lap - earlier.lap <= RECENT_STOP_LAPS:
            return f"{text}, after {other} stopped on lap {earlier.lap}"
    return text + _render_rejoin(stop, other, is_costly, facts)


def render_slow_stop(stop: records.PitStop, facts: RaceFacts) -> str:
    """Render the penalty or the delay in `stop` as a suffix, which is empty for a normal stop."""
    seconds, field_seconds = stop.lane_seconds, stop.field_lane_seconds
    if stop.penalty_seconds:
        return f", serving a {stop.penalty_seconds:.0f} s penalty"
    stops = facts.log.list_records(records.PitStop)
    same_lap = [each.lane_seconds for each in stops if each.lap == stop.lap and each.lane_seconds]
    queue_seconds = median(same_lap) if len(same_lap) >= MIN_QUEUE_STOP_COUNT else 0
    # One of the race's first stops has no `field_seconds`, so it is compared with later ones.
    known = [each.lane_seconds for each in stops if each.lane_seconds and each.flag == stop.flag]
    usual_seconds = field_seconds or (median(known) if len(known) >= MIN_QUEUE_STOP_COUNT else None)
    if not (seconds and usual_seconds):
        return ""
    if seconds - max(usual_seconds, queue_seconds) < MIN_SLOW_STOP_SECONDS:
        return ""
    comparison = f" against the field's {field_seconds:.1f} s" if field_seconds else ""
    return f", taking {seconds:.1f} s in the pit lane{comparison}"


def _render_rejoin(stop: records.PitStop, other: str, is_costly: bool, facts: RaceFacts) -> str:
    """Render the order of the two cars at the end of the out-lap, if it accounts for the value."""
    driver, out_lap = stop.driver, stop.lap + 1
    if facts.has_pit_entry(other, out_lap, out_lap):
        return ""
    if not is_costly:
        return f", and comes out ahead of {other}" * facts.is_ahead(driver, other, out_lap)
    was_ahead = facts.is_ahead(driver, other, stop.lap - 1)
    return f", and comes out behind {other}" * (
        was_ahead and facts.is_ahead(other, driver, out_lap)
    )


def render_staying_out(driver: str, stop: records.PitStop, facts: RaceFacts) -> str:
    """Render the tyres that `driver` keeps during a rival's `stop`, and the end of that stint."""
    compound = facts.get_compound(driver, stop.start_time)
    text = f"{driver} stays out" + (f" on {compound} tyres" if compound else "")
    entries = [each for each in facts.list_records(records.PitEntry, driver) if each.lap > stop.lap]
    if stop.is_type_switch and entries and entries[0].lap - stop.lap <= RECENT_STOP_LAPS:
        text += f" until lap {entries[0].lap}"
    return text


def _render_stay_out(stay_out: records.StayOut, share: Share) -> str:
    """Render a stay-out against a rival's stop: the largest share's, or a nearby car's."""
    facts = share.facts
    for rival in sorted((share.rival, stay_out.rival), key=share.is_nearby, reverse=True):
        for stop in facts.list_records(records.PitStop, rival):
            if facts.find_stay_out(stay_out.driver, stop) == stay_out:
                text = render_staying_out(stay_out.driver, stop, facts)
                return f"{text}, while {_render_stop(stop, facts)}"
    return f"{stay_out.driver} stays out on lap {stay_out.lap}"


def _render_position_change(share: Share) -> str:
    """Render the change of position at the line that accounts for the value, if there is one."""
    facts, (first_lap, last_lap) = share.facts, (lap.number for lap in share.span)
    for driver, sign in ((share.driver, share.value), (share.rival, -share.value)):
        for lap in (last_lap + 1, last_lap) if driver else ():
            before, after = (facts.get_position(driver or "", each) for each in (first_lap, lap))
            if before and after and (before - after) * sign > 0:
                verb = "climbs" if after < before else "drops"
                laps = _render_laps(first_lap + 1, lap)
                return f", and {driver} {verb} from P{before} to P{after} {laps}"
    return ""


def _render_preference(share: Share) -> str:
    if not share.rival:
        return ""
    gainer, loser = order_pair(share, share.rival)
    return f", which we estimate favours {gainer} over {loser}"


def order_pair(share: Share, rival: str) -> tuple[str, str]:
    """Return the driver and `rival`, with the one whom `share` favours first."""
    return (share.driver, rival) if share.value > 0 else (rival, share.driver)


def _render_laps(first_lap: int, last_lap: int) -> str:
    return f"over laps {first_lap}–{last_lap}" if first_lap < last_lap else f"on lap {last_lap}"


def _render_neutralisation(event: records.Neutralisation, share: Share) -> str:
    if event.is_inferred:
        return f"the field slows on lap {event.lap}"
    default = f"the {FLAG_NAMES[event.flag]} comes out on lap {event.lap}"
    return render_flag_effect(event, share) or default + _render_preference(share)


def render_flag_effect(event: records.Neutralisation, share: Share) -> str:
    """Render the flag with the stop, gap or collision behind `share`; empty if timing has none."""
    if event.is_inferred or not share.rival:
        return ""
    subject = f"the {FLAG_NAMES[event.flag]} on lap {event.lap}"
    default = f"the {FLAG_NAMES[event.flag]} comes out on lap {event.lap}"
    facts = share.facts
    gainer, loser = order_pair(share, share.rival)
    if stop := facts.find_unanswered_stop(loser, gainer, event):
        earlier_stop = f"after {loser} stopped on lap {stop.lap}"
        changes = facts.list_records(records.TyreChange, gainer)
        if event.flag == Flag.RED and any(abs(each.lap - event.lap) <= 1 for each in changes):
            return f"{subject} gives {gainer} a free tyre change, {earlier_stop}"
        return f"{default}, {earlier_stop} and {gainer} stayed out"
    lead = facts.measure_lead(loser, gainer, event.time)
    if event.flag != Flag.VSC and MIN_CLOSED_GAP_SECONDS <= lead <= MAX_GAP_SECONDS:
        if facts.measure_closest_lead(loser, gainer, event) < lead / 2:
            return f"{subject} wipes out {loser}'s {lead:.1f} s lead over {gainer}"
        return f"{default}, with {loser} {lead:.1f} s ahead of {gainer}"
    if collision := facts.find_collision(loser, event.time - facts.lap_seconds):
        return f"{default}, after a collision between {join_names(collision.drivers)}"
    position_change = _render_position_change(share) if event.flag == Flag.RED else ""
    return position_change and default + position_change


def _render_trend(share: Share) -> str:
    if share.reason == Reason.RULES:
        return _render_rules(share)
    if share.reason == Reason.LAPS_RUN:
        return _render_laps_run(share)
    if share.reason == Reason.PACE and share.rival:
        gainer, loser = order_pair(share, share.rival)
        gain = share.facts.find_largest_gain(gainer, loser, *(lap.number for lap in share.span))
        if gain and MIN_GAIN_SECONDS <= gain.seconds <= MAX_GAP_SECONDS:
            laps = _render_laps(gain.first_lap, gain.last_lap)
            return f"{gainer} gains {gain.seconds:.1f} s on {loser} {laps}"
    if share.reason == Reason.PIT_STOPS:
        return _render_stop_estimate(share) or _render_estimate(share)
    return _render_estimate(share)


def _render_stop_estimate(share: Share) -> str:
    """Render the change in either car's probability of another stop, if it has not made one."""
    first, last = share.span
    for driver, sign in ((share.driver, share.value), (share.rival, -share.value)):
        if not driver or share.facts.has_pit_entry(driver, first.number, last.number + 1):
            continue
        car = last.drivers.index(driver)
        before, after = (
            lap[FinishTimeDistribution.first_stop_probability][car] for lap in share.span
        )
        if abs(after - before) >= MIN_STOP_PROBABILITY_CHANGE and (after < before) == (sign > 0):
            verb = "falls" if after < before else "rises"
            change = f"{verb} from {before:.0%} to {after:.0%}"
            return f"our estimate that {driver} makes a further stop {change}"
    return ""


def _render_estimate(share: Share) -> str:
    subject = ESTIMATE_SUBJECTS.get(share.reason, "chances")
    verb = "rises" if share.value > 0 else "falls"
    comparison = f" against {share.rival}'s" if share.rival else ""
    return f"our estimate of {share.driver}'s {subject} {verb}{comparison}"


def _render_laps_run(share: Share) -> str:
    driver, car = share.driver, share.span.after.drivers.index(share.driver)
    if finishes := share.facts.list_records(records.Finish, driver):
        return render_event(finishes[0], share.facts)
    scale_before, scale_after = (lap[FinishTimeDistribution.scale][car] for lap in share.span)
    if scale_after > MIN_SCALE_GROWTH * scale_before:
        return f"our estimate of {driver}'s result becomes less certain"
    if share.value < 0 and share.span.after["position"][car] == 1:
        return _render_estimate(share)
    return (
        f"{driver} has fewer laps left in which to {'lose' if share.value > 0 else 'gain'} places"
    )


def _render_rules(share: Share) -> str:
    if share.span.compute_change("points_for_win").any():
        return f"the race's distance changes the points on offer to {share.driver}"
    after = share.span.after
    if share.value > 0 and not after[FeatureRows.running][after.drivers.index(share.driver)]:
        return f"{share.driver} has gone far enough to be classified"
    return f"our estimate of {share.driver}'s classification changes"
