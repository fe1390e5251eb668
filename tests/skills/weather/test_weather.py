import json

import httpx2
import pytest

from skills.weather.mock_open_meteo import (
    CLEAR_DAY,
    DEFAULT_DAY,
    format_day_offset,
    serve_open_meteo,
)
from skills.web.mock_server import UNTRUSTED, make_response


@pytest.fixture(autouse=True)
def service(monkeypatch):
    with serve_open_meteo(monkeypatch) as mock:
        yield mock


def run_forecast(project, city, **arguments):
    return project.run("weather_forecast", {"city": city, **arguments}, accept="high")


def test_current_weather_includes_location_and_source(project):
    assert project.run("weather_current", {"city": " Berlin "}, caller=UNTRUSTED).outputs == {
        "place": {"name": "Berlin, Germany", "latitude": 52.5, "longitude": 1.5},
        "units": "metric",
        "source": "Weather data by Open-Meteo.com (CC BY 4.0)",
        "time": "2026-03-02T14:15:00",
        "conditions": "light rain",
        "temperature": 11.5,
        "feels_like": 9.0,
        "humidity": 71,
        "wind_speed": 14.2,
    }


def test_forecast_returns_one_row_per_day(project, service):
    service.overrides["Lisbon", 1] = CLEAR_DAY | {"temperature_2m_max": 24.5}
    today, tomorrow = run_forecast(project, "Lisbon", days=2).outputs["days"]
    assert today["date"] == format_day_offset(0)
    assert tomorrow == {
        "date": format_day_offset(1),
        "conditions": "clear",
        "high": 24.5,
        "low": 9.0,
        "precipitation": 0.0,
        "precipitation_chance": 0,
        "wind_speed": 12.0,
    }


def test_geocoding_is_cached_localized_and_skipped_for_coordinates(project, service):
    for city in ("北京", "北京", "39.9, -1.5"):
        assert run_forecast(project, city, units="imperial").outputs["place"]["latitude"] == 39.9
    assert service.site.paths.count("/v1/search") == 1
    query = service.site.requests[-1].query
    assert (query["longitude"], query["temperature_unit"]) == ("-1.5", "fahrenheit")


@pytest.mark.parametrize(
    ("city", "code"), [("Atlantis", "NOT_FOUND"), ("95, 10", "INVALID_PARAMS")]
)
def test_invalid_location_skips_forecast_request(project, service, city, code):
    assert run_forecast(project, city).error.code == code
    assert "/v1/forecast" not in service.site.paths


def test_missing_values_are_not_imputed(project, service):
    service.overrides["Berlin", 0] = {"precipitation_probability_max": None, "weather_code": 42}
    service.overrides["Berlin", 1] = dict.fromkeys(DEFAULT_DAY)
    result = run_forecast(project, "Berlin", days=2)
    (day,) = result.outputs["days"]
    assert (day["precipitation_chance"], day["conditions"]) == (None, None)
    assert result.degradations[0].note == "The forecast for Berlin, Germany has 1 of 2 days."


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (make_response("", 502), "UNAVAILABLE"),
        (make_response({"error": True, "reason": "Daily limit"}, 429), "RATE_LIMITED"),
        ("<html>Sign in to this network</html>", "PARSE_FAILED"),
        ({}, "PARSE_FAILED"),
        (
            {
                "current": {"time": "2026-03-02T14:15", "temperature_2m": None},
                "daily": {"time": ["2026-03-02"], "temperature_2m_max": [1, 2]},
            },
            "PARSE_FAILED",
        ),
        (
            {
                "current": {"time": "2026-03-02T14:15", "temperature_2m": -9999},
                "daily": {"time": ["2026-03-02"], "temperature_2m_max": [-9999]},
            },
            "INVALID_OUTPUT",
        ),
    ],
)
def test_invalid_response_maps_to_error_code(project, service, response, code):
    service.set_forecast_response(response)
    for name in ("weather_current", "weather_forecast"):
        assert project.run(name, {"city": "Berlin"}).error.code == code


def test_api_key_is_sent_and_masked(project, service, monkeypatch):
    monkeypatch.setenv("SKILLWAY_WEATHER_KEY", "paid-key-123")
    service.set_forecast_response(
        lambda request: make_response({"reason": f"Bad key {request.query['apikey']}"}, 400)
    )
    assert "Bad key ***" in run_forecast(project, "Berlin").error.message


def test_ranking_converts_units_and_skips_incomplete_days(project, service):
    service.overrides["Berlin", 0] = CLEAR_DAY | {"precipitation_sum": None}
    service.overrides["Berlin", 1] = CLEAR_DAY | {
        "wind_speed_10m_max": 35,
        "temperature_2m_min": -4,
    }
    forecast = run_forecast(project, "Berlin", days=3).outputs

    def get_penalties(units):
        arguments = {"forecasts": [forecast | {"units": units}]}
        result = project.run("weather_best_day", arguments, accept="high")
        assert result.status == "degraded"
        return [(day["date"], day["penalty"]) for day in result.outputs["days"]]

    assert get_penalties("metric") == [(format_day_offset(2), 7.0), (format_day_offset(1), 9.5)]
    # 35 mph is 56.3 km/h and -4 °F is -20 °C; 2 inches are 50.8 mm and 9 °F is -12.8 °C.
    assert get_penalties("imperial") == [(format_day_offset(1), 28.2), (format_day_offset(2), 64.7)]


@pytest.mark.parametrize(("key", "prefix"), [("", ""), ("paid-key-123", "customer-")])
def test_api_key_selects_customer_hosts(project, monkeypatch, key, prefix):
    hosts = []

    async def mock_send(client, request, **options):
        hosts.append(request.url.host)
        matches = [{"name": "Oslo", "latitude": 60, "longitude": 11}]
        current = {"time": "2026-01-02T12:00", "temperature_2m": 1}
        body = httpx2.ByteStream(json.dumps({"results": matches, "current": current}).encode())
        return httpx2.Response(200, stream=body, headers={"content-type": "application/json"})

    monkeypatch.setattr(httpx2.AsyncClient, "send", mock_send)
    monkeypatch.delenv("SKILLWAY_WEATHER_URL", raising=False)
    monkeypatch.delenv("SKILLWAY_GEOCODING_URL", raising=False)
    monkeypatch.setenv("SKILLWAY_WEATHER_KEY", key)
    assert project.run("weather_current", {"city": "Oslo"}).outputs["temperature"] == 1
    assert hosts == [f"{prefix}geocoding-api.open-meteo.com", f"{prefix}api.open-meteo.com"]
