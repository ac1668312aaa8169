"""The Strategy tab, and its agreement with the driver card and the What if tab."""

import pytest

import lapcast
from lapcast.forecasting.plan_forecast import UNLIKELY_STOP_PROBABILITY


def test_the_chosen_drivers_plans_match_the_api_in_the_first_response(open_tab):
    page, table = open_tab(lap=12, chart="stints"), lapcast.compare_strategies("demo", 12)
    for driver in ("VAL", "KES"):
        plan = table[table["driver"] == driver].iloc[0]
        expected = f"{plan['p_plan']:.0%} likely, {plan['expected_points']:.1f} points"
        assert expected in page.send_action(driver=driver).text
    assert f"A safety car in the laps left: {table.attrs['p_safety_car']:.0%}" in page.text
    assert ' predicted"' in page.screen.html
    assert page.screen.redraw_after is None


@pytest.mark.parametrize("lap", [12, 42])
def test_the_card_and_both_tabs_agree_on_unlikely_stops(open_tab, lap):
    page = open_tab(lap=lap)
    cars = page.viewer.snapshot.cars
    p_stop = lapcast.simulate("demo", lap).set_index("driver")["p_stop"]
    running = [driver for driver, car in cars.items() if car["state"] in ("running", "in pit")]
    is_unlikely = p_stop[running] < UNLIKELY_STOP_PROBABILITY
    for chart in ("stints", "whatif"):
        assert page.send_action(chart=chart).text.count("Unlikely") == is_unlikely.sum()
    for driver in (is_unlikely.idxmin(), is_unlikely.idxmax()):
        assert ("Stop unlikely" in page.send_action(driver=driver).text) == is_unlikely[driver]


def test_no_stop_is_offered_on_the_last_lap(open_tab):
    page = open_tab(lap=55, chart="stints")
    assert "stops now" in page.text
    assert "now: P" in page.text
    page.send_action(lap=56)
    assert "stops now" not in page.text
    assert "now: P" not in page.text
    assert "disabled>Stops now" in page.send_action(chart="whatif").screen.html
