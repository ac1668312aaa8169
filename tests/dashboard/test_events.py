"""Events on the race screen: the chart's markers, the tower and the driver's timeline."""


def list_markers(tab):
    (trace,) = (
        each for each in tab.screen.figures["chart-points"]["data"] if each.get("name") == "events"
    )
    return list(zip(trace["x"], trace["marker"]["symbol"], trace["text"], strict=True))


def test_chart_marks_the_selected_drivers_events_once_they_are_known(open_real_tab):
    tab = open_real_tab(race="2024-11", lap="60", driver="VER")
    assert not any("collision" in text for _, _, text in list_markers(tab))
    markers = list_markers(tab.send_action(lap=71))
    assert any(symbol == "x" and "NOR" in text for _, symbol, text in markers)
    assert any(symbol == "square" and "VER gets a 10 s" in text for _, symbol, text in markers)
    assert all("VER" in text for _, symbol, text in markers if symbol != "x")


def test_tower_shows_an_investigation_only_while_it_is_open(open_real_tab):
    tab, title = open_real_tab(race="2025-12", lap="15"), 'title="The stewards investigate PIA'
    assert title not in tab.screen.html
    assert title in tab.send_action(lap=23).screen.html
    assert title not in tab.send_action(lap=26).screen.html


def test_timeline_ends_at_the_lap_on_screen(open_tab):
    tab = open_tab(race="demo", lap="0", driver="KES", why="timeline")
    assert "Nothing has happened to KES yet" in tab.text
    assert "KES starts P2" in tab.send_action(lap=5).text
    assert "KES makes pit stop 1" not in tab.text
    assert "KES makes pit stop 1" in tab.send_action(lap=58).text
