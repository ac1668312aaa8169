from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.live.followed_session import FollowedSession
from lapcast.sources.feed.protocol import Message
from tests.live.invented import SESSION_INFO, START_MESSAGES, build_lap_message


def test_completed_laps_are_recomputed_when_car_is_added(tmp_path):
    followed, forecaster = FollowedSession("1", tmp_path, History()), Forecaster(Library())

    followed.process_messages([Message("SessionInfo", SESSION_INFO, 1.75e9)])

    def complete_lap(number, cars):
        for car in cars:
            line = {"Lines": {car: {"NumberOfLaps": number}}}
            followed.process_messages(
                [Message("TimingData", line, 1.75e9 + 90 * number + int(car))]
            )
        return followed.update_forecast(forecaster).session.latest

    for number in (1, 2, 3):
        live_forecast = complete_lap(number, "12")
    assert "p3" not in live_forecast.completed_laps
    live_forecast = complete_lap(4, "123")
    assert live_forecast.completed_laps["p3"].notna().all()
    assert live_forecast.completed_laps.groupby("lap").size().tolist() == [3] * 4


def test_retracted_leader_lap_removes_its_forecast(tmp_path):
    followed, forecaster = FollowedSession("1", tmp_path, History()), Forecaster(Library())
    followed.process_messages(
        [
            *START_MESSAGES,
            build_lap_message(190, 1),
            build_lap_message(270, 2, "1:20.000"),
            build_lap_message(335, 3),
        ]
    )
    assert followed.update_forecast(forecaster).session.latest.completed_laps["lap"].max() == 2
    followed.process_messages([build_lap_message(340, 2)])
    assert followed.update_forecast(forecaster).session.latest.completed_laps["lap"].max() == 1
