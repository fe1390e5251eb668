import pytest

from skills.calendars.ics import build_calendar
from skills.weather.mock_open_meteo import CLEAR_DAY, format_day_offset, serve_open_meteo
from skills.web.mock_server import make_response

DEFAULT_INPUTS = {"origin": "Berlin", "destination": "Lisbon", "calendar": "work.ics"}


@pytest.fixture(autouse=True)
def service(monkeypatch):
    """Days 0, 2 and 5 are clear in both cities, and day 1 only in Berlin."""
    with serve_open_meteo(monkeypatch) as mock:
        mock.overrides = {
            (city, day): CLEAR_DAY for city in ("Berlin", "Lisbon") for day in (0, 2, 5)
        }
        mock.overrides["Berlin", 1] = CLEAR_DAY
        yield mock


def pick_day(project, busy_days=None, **inputs):
    if busy_days is not None:
        events = [f"DTSTART:{format_day_offset(day).replace('-', '')}T120000" for day in busy_days]
        project.write("work.ics", build_calendar(*events))
    return project.run("pick_travel_day", DEFAULT_INPUTS | inputs, accept="low")


def test_best_free_day_for_both_cities_is_selected(project):
    result = pick_day(project, busy_days=[2], days=14)
    assert (result.status, result.outputs["day"]) == ("ok", format_day_offset(5))
    assert [day["date"] for day in result.outputs["ranking"][:3]] == list(
        map(format_day_offset, [5, 1, 3])
    )
    assert "Lisbon, Portugal: clear, 9 to 18 °C, 0% chance" in result.outputs["weather"]


def test_outage_uses_cached_forecast_with_current_calendar(project, service):
    assert pick_day(project, busy_days=[]).outputs["day"] == format_day_offset(2)
    service.set_forecast_response(make_response("", 503))
    result = pick_day(project, busy_days=[2])
    assert (result.status, result.tag, result.outputs["day"]) == (
        "degraded",
        "medium",
        format_day_offset(5),
    )


def test_outage_without_cached_forecast_fails(project, service):
    service.set_forecast_response(make_response("", 503))
    assert pick_day(project, busy_days=[]).error.code == "UNAVAILABLE"


def test_missing_calendar_degrades_to_weather_only(project):
    result = pick_day(project)
    assert (result.tag, result.outputs["day"]) == ("low", format_day_offset(2))
    assert "Check that it is free" in result.degradations[0].note


def test_fully_booked_calendar_fails_with_no_day(project):
    assert pick_day(project, busy_days=[1, 2], days=2).error.code == "NO_DAY"
