"""A mock of Open-Meteo's geocoding and forecast endpoints, with the documented schemas."""

from contextlib import contextmanager
from datetime import date, timedelta

from skills.web.mock_server import make_response, serve_http

LOCATIONS = {
    "Berlin": {"name": "Berlin", "admin1": "Berlin", "country": "Germany", "latitude": 52.5},
    "Lisbon": {"name": "Lisbon", "country": "Portugal", "latitude": 38.7},
    "北京": {"name": "北京", "latitude": 39.9},
}
CURRENT = {
    "temperature_2m": 11.5,
    "apparent_temperature": 9.0,
    "relative_humidity_2m": 71,
    "wind_speed_10m": 14.2,
    "weather_code": 61,
}
DEFAULT_DAY = {
    "temperature_2m_max": 18.0,
    "temperature_2m_min": 9.0,
    "precipitation_sum": 2.0,
    "precipitation_probability_max": 50,
    "wind_speed_10m_max": 12.0,
    "weather_code": 61,
}
CLEAR_DAY = {"precipitation_sum": 0.0, "precipitation_probability_max": 0, "weather_code": 0}


def format_day_offset(days):
    return str(date.today() + timedelta(days))


class MockOpenMeteo:
    def __init__(self, site):
        self.site = site
        #: Overrides of `DEFAULT_DAY`, by (city, day offset from today).
        self.overrides = {}
        site.routes = {"/v1/search": self._handle_search, "/v1/forecast": self._handle_forecast}

    def set_forecast_response(self, response):
        self.site.routes["/v1/forecast"] = response

    def _handle_search(self, request):
        location = LOCATIONS.get(request.query["name"])
        is_found = location and (location["name"].isascii() or request.query["language"] == "zh")
        return (
            {"results": [location | {"longitude": 1.5}]} if is_found else {"generationtime_ms": 1}
        )

    def _handle_forecast(self, request):
        query = request.query
        if "current" in query:
            values = {name: CURRENT[name] for name in query["current"].split(",")}
            return {"current": {"time": "2026-03-02T14:15", "interval": 900, **values}}
        if "timezone" not in query or int(query["forecast_days"]) > 16:
            return make_response({"error": True, "reason": "Invalid request"}, 400)
        city = next(k for k, v in LOCATIONS.items() if v["latitude"] == float(query["latitude"]))
        offsets = range(int(query["forecast_days"]))
        days = [DEFAULT_DAY | self.overrides.get((city, offset), {}) for offset in offsets]
        columns = {name: [day[name] for day in days] for name in query["daily"].split(",")}
        return {"daily": {"time": [format_day_offset(offset) for offset in offsets], **columns}}


@contextmanager
def serve_open_meteo(monkeypatch):
    with serve_http() as site:
        monkeypatch.setenv("SKILLWAY_WEATHER_URL", site.url)
        monkeypatch.setenv("SKILLWAY_GEOCODING_URL", site.url + "/v1/search")
        yield MockOpenMeteo(site)
