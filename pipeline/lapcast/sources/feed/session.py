"""The state of one timing session, updated one message at a time."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import MessageType, classify_message, parse_sanction
from lapcast.race.control.track_status import MIN_RED_FLAG_LAP_SECONDS
from lapcast.race.race import CHEQUERED_TOLERANCE_SECONDS, MAX_CARS, MAX_LAPS
from lapcast.sources.feed import protocol
from lapcast.sources.feed.car import Car
from lapcast.sources.feed.gap_replay import FeedGap, measure_pit_lane, replay_gap
from lapcast.sources.feed.lap_table import LapTable
from lapcast.sources.feed.protocol import (
    DAY_SECONDS,
    PARSE_ERRORS,
    SNAPSHOT_TOPIC,
    Message,
    list_items,
    parse_number,
    parse_timestamp,
)
from lapcast.sources.feed.snapshot import HEARTBEAT_INTERVAL_SECONDS, estimate_crossings
from lapcast.sources.feed.tower import Tower

MAX_EVENTS = 5_000  # per event type, and telemetry samples per lap
MAX_TEXT_LENGTH = 500
MAX_CLOCK_JUMP_SECONDS = DAY_SECONDS / 2
CLOSED_STATUSES = ("Finalised", "Ends")  # the statuses that follow the last car's finish
FINISHED_STATUSES = ("Finished", *CLOSED_STATUSES)
# Topics of a snapshot that are not passed to their usual handler in topic order.
SEPARATELY_HANDLED_TOPICS = ("SessionData", "TimingData", "TimingAppData", "Heartbeat")
DRIVER_FIELDS = ("Tla", "FirstName", "LastName", "FullName", "TeamName", "TeamColour")


def get_session_key(message: Message) -> str | None:
    """Return the session key in a snapshot or `SessionInfo` message, or None."""
    if message.topic in (SNAPSHOT_TOPIC, "SessionInfo"):
        with suppress(*PARSE_ERRORS):
            info = message.data["SessionInfo"] if message.topic == SNAPSHOT_TOPIC else message.data
            return str(int(info["Key"]))
    return None


class Session:
    """The accumulated state of one session. Times are seconds on the messages' clock.

    A malformed message is abandoned at the invalid value and counted in `skipped_count`.
    """

    def __init__(self, key: str | None = None) -> None:
        self.key = key
        self.info: dict[str, Any] = {}
        self.status = ""  # Inactive, Started, Aborted (a red flag), then `FINISHED_STATUSES`
        self.first_time = self.current_time = math.nan  # of the first and latest message
        self.start_time = self.end_time = math.nan  # of the race
        self._previous_time = math.nan  # of the previous message, even if its time was rejected
        self.abandoned = False  # it ended while suspended
        self.distance = 0
        self.lap_table = LapTable()
        self.tower = Tower()
        self.cars: dict[str, Car] = {}
        self.flags: list[tuple[float, int]] = []
        self.messages: dict[str, tuple[float, str]] = {}
        self.stoppages: list[tuple[float, str, bool]] = []
        self.weather: list[dict[str, float]] = []
        self.received_lap_count = 0  # excludes laps estimated from a snapshot
        self.lead_lap = 0  # the leader's latest lap for which a message was received
        self.skipped_count = 0
        self._edit_count = 0
        self._gap_start = -math.inf  # the time of the last message before the latest snapshot
        self._has_snapshot = False  # of the race under way
        self._lowest_lap = MAX_LAPS
        self._handlers: dict[str, Callable[[Any], None]] = {
            SNAPSHOT_TOPIC: self._apply_snapshot,
            "TimingData": self._apply_timing,
            "TimingAppData": self._apply_timing_app_data,
            "SessionInfo": self._apply_session_info,
            "SessionStatus": self._apply_session_status,
            "SessionData": self._apply_session_data,
            "DriverList": self._apply_driver_list,
            "LapCount": self._apply_total_laps,
            "TrackStatus": self._apply_track_status,
            "RaceControlMessages": self._apply_race_control,
            "WeatherData": self._apply_weather,
            protocol.TELEMETRY_TOPIC: self._apply_telemetry,
        }

    @property
    def revision(self) -> int:
        """A counter that increases whenever the race changes."""
        return self._edit_count + self.lap_table.edit_count + self.tower.edit_count

    @property
    def racing(self) -> bool:
        """Whether the session has started; assumed if joined without a snapshot or status."""
        return self.status != "Inactive"

    @property
    def suspended(self) -> bool:
        """Whether the session is under a red flag."""
        return self.status == "Aborted" or any(flag == Flag.RED for _, flag in self.flags[-1:])

    @property
    def participants(self) -> list[Car]:
        """The cars with timing or a grid position; all listed cars until any has timing."""
        cars = list(self.cars.values())
        return (
            [c for c in cars if c.has_timing or c.grid > 0]
            if any(c.has_timing for c in cars)
            else cars
        )

    def process_message(self, message: Message) -> None:
        """Advance the session's clock to `message` and apply its payload."""
        topic, data, time = message
        if topic == SNAPSHOT_TOPIC and not math.isnan(self.current_time):
            self._gap_start = self.current_time
            # The snapshot's last heartbeat preceded the gap.
            if 0 < self.current_time - time <= HEARTBEAT_INTERVAL_SECONDS:
                time = self.current_time
        if 0 <= time < protocol.MAX_TIMESTAMP_SECONDS and not (
            topic == "Heartbeat" and time < self.current_time
        ):
            # A jump is corrupt, unless a snapshot or the next message confirms it. Both differences
            # are NaN for the first message.
            is_jump = (
                abs(time - self.current_time) > MAX_CLOCK_JUMP_SECONDS
                and abs(time - self._previous_time) > MAX_CLOCK_JUMP_SECONDS
            )
            if not is_jump or topic == SNAPSHOT_TOPIC:
                self.current_time = time
            if math.isnan(self.first_time):
                self.first_time = time
            self._previous_time = time
        if (handler := self._handlers.get(topic)) and not math.isnan(self.current_time):
            try:  # `_try_handler`, inlined in the two hot paths
                handler(data)
            except PARSE_ERRORS:
                self.skipped_count += 1
            self.tower.record_frame(self.current_time)

    def _try_handler(self, handler: Callable[..., None], *data: Any) -> None:
        try:
            handler(*data)
        except PARSE_ERRORS:
            self.skipped_count += 1

    def _get_or_create_car(self, racing_number: str) -> Car:
        if racing_number not in self.cars:
            if not 0 <= int(racing_number) < 100 or len(self.cars) == MAX_CARS:
                raise ValueError(
                    f"racing_number={racing_number!r:.20} is outside 0-99, "
                    f"or the session already has {MAX_CARS} cars"
                )
            self.cars[racing_number] = Car(racing_number, len(self.cars), self.lap_table)
            self._edit_count += 1
        return self.cars[racing_number]

    def _append_event(self, events: list[Any], event: Any) -> None:
        if len(events) < MAX_EVENTS:
            events.append(event)
            self._edit_count += 1

    def _apply_timing(self, data: Any) -> None:
        if "SessionPart" in data:  # as in Q1, Q2 and Q3
            self.info.setdefault("Type", "Qualifying")
        for racing_number, line in data.get("Lines", {}).items():
            try:
                car = self.cars.get(racing_number) or self._get_or_create_car(racing_number)
                self._apply_timing_line(car, line)
            except PARSE_ERRORS:
                self.skipped_count += 1

    def _apply_timing_line(self, car: Car, line: Any) -> None:
        if "TimeDiffToFastest" in line:  # the order is by best lap
            self.info.setdefault("Type", "Practice")
        racing, last_lap, has_lap_count = self.racing, car.last_lap, "NumberOfLaps" in line
        if has_lap_count and racing:
            self._read_lap_count(car, line["NumberOfLaps"])
        car.apply_line(line, self.current_time, racing)
        if has_lap_count or "LastLapTime" in line:
            self._complete_lap(car, car.reported_laps)
        if car.next_sector_1 > 0:
            self._infer_lap(car)
        if "Stopped" in line:
            self._set_stopped(car, line["Stopped"] is True, self.current_time)
        self.tower.apply_line(car, line, self.start_time)
        if has_lap_count or "InPit" in line or car.last_lap is not last_lap:
            self.tower.update_car_state(car, racing)

    def _read_lap_count(self, car: Car, count: Any) -> None:
        lap = int(count)
        if lap <= car.lap_count:
            self.received_lap_count += car.correct_lap_count(lap, self.current_time)
            self.lead_lap = min(self.lead_lap, max(other.lap_count for other in self.cars.values()))
        car.reported_laps = lap if car.can_reach_lap(lap, self.current_time) else car.lap_count

    def _infer_lap(self, car: Car) -> None:
        """Complete a lap whose message is missing: a first sector has followed a second sector."""
        took_flag = car.crossing_time > self.end_time - CHEQUERED_TOLERANCE_SECONDS
        count_known = car.lap_count > 0 or self._lowest_lap == 1
        if count_known and car.lap_count < MAX_LAPS and not (took_flag or self.suspended):
            car.complete_inferred_lap(
                self.current_time, self._get_statuses_since(max(car.crossing_time, self.start_time))
            )
        car.next_sector_1 = math.nan

    def _complete_lap(self, car: Car, lap: int) -> None:
        if not car.can_complete_lap(lap, self.current_time):
            return
        if all(lap > other.lap_count for other in self.cars.values()):
            self.lead_lap = lap
        lap_start = self.current_time - car.current_lap.values.get("lap_time", math.nan)
        if lap > car.lap_count + 1:
            car.tyres.synchronize_counts(lap - 1)
            if (
                self.current_time - lap_start > MIN_RED_FLAG_LAP_SECONDS
                and self.flags
                and lap_start < self.first_time
            ):
                self._infer_red_flag(lap_start)
            # Without this row, the previous lap would be missing a car.
            if lap > self._lowest_lap and lap_start > car.crossing_time:
                car.insert_missed_lap(lap - 1, lap_start)
        car.complete_lap(
            lap,
            self.current_time,
            self._get_statuses_since(car.crossing_time if car.lap_count else self.start_time),
        )
        car.next_sector_1 = math.nan
        self.received_lap_count += 1
        self._lowest_lap = min(self._lowest_lap, lap)

    def _infer_red_flag(self, since: float) -> None:
        """Insert a red flag at `since`. With no snapshot, a very long lap is the only evidence."""
        if self.flags[0][0] > self.first_time and all(
            status != Flag.RED for _, status in self.flags
        ):
            self.flags.insert(0, (since, Flag.RED))

    def _get_statuses_since(self, since: float) -> str | None:
        """Return the distinct track status codes in effect since `since`, as a string of digits."""
        statuses = ""
        for time, status in reversed(self.flags):
            statuses = str(status) + statuses.replace(str(status), "")
            if not time > since:
                break
        return statuses or None

    def _set_stopped(self, car: Car, stopped: bool, time: float) -> None:
        if stopped != car.stopped:
            car.stopped = stopped
            self._append_event(self.stoppages, (max(time, car.crossing_time), car.number, stopped))

    def _apply_timing_app_data(self, data: Any) -> None:
        for racing_number, line in list_items(data.get("Lines", {})):
            if "GridPos" in line:
                self._get_or_create_car(racing_number).grid = (
                    parse_number(line["GridPos"]) or math.nan
                )
                self._edit_count += 1
            if "Stints" in line:
                car = self._get_or_create_car(racing_number)
                after_visit = self.racing and car.can_change_tyres(self.current_time)
                may_change = self.suspended or after_visit
                car.tyres.update_stints(line["Stints"], may_change, on_grid=not self.racing)
                self.tower.update_car_state(car, self.racing)

    def _apply_driver_list(self, data: Any) -> None:
        for racing_number, line in list_items(data):
            fields = {
                f: line[f][:MAX_TEXT_LENGTH] for f in DRIVER_FIELDS if isinstance(line.get(f), str)
            }
            if fields and len(racing_number) < 3:  # safety and medical cars have three digits
                car = self._get_or_create_car(racing_number)
                # Once a car has completed a lap, a new name for its number belongs to a support
                # race.
                car.driver_info = (
                    fields | car.driver_info if car.lap_count else car.driver_info | fields
                )
                self._edit_count += 1

    def _apply_session_info(self, data: Any) -> None:
        if "Meeting" in data:
            self.info = dict(data)
            self._edit_count += 1

    def _apply_session_status(self, data: Any, time: float | None = None) -> None:
        status = str(data["Status"])
        if status == "Started" and math.isnan(self.start_time):
            self.start_time = time or self.current_time
            for car in self.cars.values():
                car.on_visit &= car.lap_count > 0  # waiting for a pit-lane start is not a visit
        # A race that has started is never inactive, and one that has not cannot be suspended.
        is_inactive_after_start = status == "Inactive" and not math.isnan(self.start_time)
        if (
            status != self.status
            and not is_inactive_after_start
            and (self.racing or status != "Aborted")
        ):
            if status in FINISHED_STATUSES and self.status not in FINISHED_STATUSES:
                self.end_time, self.abandoned = time or self.current_time, self.status == "Aborted"
            self.status = status
            self._edit_count += 1

    def _apply_session_data(self, data: Any) -> None:
        for _, change in list_items(data.get("StatusSeries", [])):
            if "SessionStatus" in change:
                self._apply_session_status({"Status": change["SessionStatus"]})

    def _apply_total_laps(self, data: Any) -> None:
        if 0 < int(data.get("TotalLaps", 0)) <= MAX_LAPS:
            self.distance = int(data["TotalLaps"])
            self._edit_count += 1

    def _apply_track_status(self, data: Any, time: float | None = None) -> None:
        status = int(data["Status"])
        repeated = bool(self.flags) and self.flags[-1][1] == status
        if status in protocol.TRACK_STATUSES.values() and not repeated:
            self._append_event(self.flags, (time or self.current_time, status))

    def _apply_race_control(self, data: Any, use_utc_field: bool = False) -> None:
        for index, message in list_items(data["Messages"]):
            if index not in self.messages and len(self.messages) < MAX_EVENTS:
                time = (
                    min(parse_timestamp(message["Utc"]), self.current_time)
                    if use_utc_field
                    else self.current_time
                )
                self.messages[index] = time, str(message["Message"])[:MAX_TEXT_LENGTH]
                self._edit_count += 1

    def _apply_weather(self, data: Any) -> None:
        readings = {
            name: parse_number(data[field])
            for field, name in protocol.WEATHER_COLUMNS.items()
            if field in data
        }
        previous_readings = self.weather[-1] if self.weather else {}
        self._append_event(self.weather, previous_readings | readings | {"time": self.current_time})

    def _apply_telemetry(self, data: Any) -> None:
        for entry in protocol.decompress_payload(data)["Entries"] if self.racing else ():
            for racing_number, sample in entry["Cars"].items():
                car = self.cars.get(racing_number)
                if car and len(samples := car.current_lap.telemetry_samples) < MAX_EVENTS:
                    channels = sample["Channels"]
                    speed, gear = float(channels["2"]), float(channels["3"])
                    braking, full_throttle = channels["5"] > 0, channels["4"] > 80
                    samples.append((speed, gear, braking, full_throttle))

    def _apply_snapshot(self, topics: Any) -> None:
        """Apply a snapshot: first its histories, at their own times, then its current state."""
        history = topics.get("SessionData", {})
        for _, change in list_items(history.get("StatusSeries", [])):
            self._try_handler(self._apply_past_status, change)
        if "RaceControlMessages" in topics:
            self._try_handler(self._apply_race_control, topics["RaceControlMessages"], True)
        if not self.status and "SessionData" in topics:
            self.status = "Inactive"
        for topic in protocol.PUBLIC_TOPICS:
            if topics.get(topic) and topic not in SEPARATELY_HANDLED_TOPICS:
                self._try_handler(self._handlers[topic], topics[topic])
        timing = topics.get("TimingData", {}).get("Lines", {})
        lines = {
            self._get_or_create_car(racing_number): line
            for racing_number, line in list_items(timing)
        }
        if lines and self.racing:
            self._try_handler(self._replay_gap, lines, topics)
        if topics.get("TimingAppData"):
            self._try_handler(self._apply_timing_app_data, topics["TimingAppData"])
        for car, line in lines.items():
            self._lowest_lap = min(self._lowest_lap, car.lap_count or MAX_LAPS)
            if not self.racing:
                car.apply_line(line, self.current_time, racing=False)
            self._set_stopped(
                car,
                line.get("Stopped") is True,
                car.crossing_time if car.is_crossing_estimated else self.current_time,
            )
            self.tower.apply_line(car, line, self.start_time)
            self.tower.update_car_state(car, self.racing)

    def _replay_gap(self, lines: dict[Car, Any], topics: Any) -> None:
        for car, line in lines.items():
            if int(line.get("NumberOfLaps", car.lap_count)) < car.lap_count:
                self._read_lap_count(car, line["NumberOfLaps"])
        lap_starts = list_items(topics.get("SessionData", {}).get("Series", []))
        leader_crossings = {
            int(lap["Lap"]) - 1: parse_timestamp(lap["Utc"])
            for _, lap in lap_starts
            if "Lap" in lap
        }
        leader_crossings.pop(0, None)  # lap 1 is announced long before the start
        penalty_seconds = (
            {car: self._sum_unserved_penalties(car) for car in lines}
            if self.status in FINISHED_STATUSES
            else {}
        )
        crossings = estimate_crossings(lines, leader_crossings, self.current_time, penalty_seconds)
        from_start = self.first_time < self.start_time and self._lowest_lap in (1, MAX_LAPS)
        visits_known, self._has_snapshot = from_start or self._has_snapshot, True
        start = self._gap_start if visits_known else -math.inf
        gap = FeedGap(
            start,
            self.current_time,
            self.suspended,
            visits_known,
            *measure_pit_lane(self.lap_table),
        )
        tyre_lines = (topics.get("TimingAppData") or {}).get("Lines", {})
        for car, line in lines.items():
            stints = tyre_lines.get(car.number, {}).get("Stints", [])
            self._try_handler(replay_gap, car, line, stints, crossings.get(car, {}), gap)

    def _sum_unserved_penalties(self, car: Car) -> float:
        """Return the seconds of time penalties issued since the car's last observed pit entry."""
        car_rows = self.lap_table.rows[self.lap_table.rows["driver"] == car.number]
        last_entry_time = np.nanmax(car_rows["pit_in"], initial=-math.inf)
        texts = (text for time, text in self.messages.values() if time > last_entry_time)
        penalties = (
            parse_sanction(text) for text in texts if classify_message(text) is MessageType.PENALTY
        )
        return sum(
            penalty.seconds
            for penalty in penalties
            if penalty.number == car.number and not penalty.requires_pit_visit
        )

    def _apply_past_status(self, change: Any) -> None:
        time = min(parse_timestamp(change["Utc"]), self.current_time)
        if "SessionStatus" in change:
            self._apply_session_status({"Status": change["SessionStatus"]}, time)
        elif not self.flags or time > self.flags[-1][0]:
            self._apply_track_status(
                {"Status": protocol.TRACK_STATUSES[change["TrackStatus"]]}, time
            )
