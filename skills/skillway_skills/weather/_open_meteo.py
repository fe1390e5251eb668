"""The Open-Meteo client. Missing values are never imputed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from skillway import Context, SkillError
from skillway_skills.weather._models import CurrentWeather, DailyForecast, Forecast, Location, Units
from skillway_skills.web._bodies import read_json
from skillway_skills.web._client import open_response
from skillway_skills.web._requests import build_request, merge_params, parse_http_url

#: Each endpoint is (environment variable, default base URL, path).
_FORECAST_ENDPOINT = "SKILLWAY_WEATHER_URL", "https://api.open-meteo.com", "/v1/forecast"
_GEOCODING_ENDPOINT = "SKILLWAY_GEOCODING_URL", "https://geocoding-api.open-meteo.com", "/v1/search"
_IMPERIAL_PARAMS = {
    "temperature_unit": "fahrenheit",
    "wind_speed_unit": "mph",
    "precipitation_unit": "inch",
}
#: Output field names by Open-Meteo variable name.
_CURRENT_FIELDS = {
    "temperature_2m": "temperature",
    "apparent_temperature": "feels_like",
    "relative_humidity_2m": "humidity",
    "wind_speed_10m": "wind_speed",
}
_DAILY_FIELDS = {
    "temperature_2m_max": "high",
    "temperature_2m_min": "low",
    "precipitation_sum": "precipitation",
    "precipitation_probability_max": "precipitation_chance",
    "wind_speed_10m_max": "wind_speed",
}
#: The WMO weather codes that Open-Meteo uses.
_CONDITIONS = {
    0: "clear",
    1: "mainly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "freezing fog",
    51: "light drizzle",
    53: "drizzle",
    55: "dense drizzle",
    56: "light freezing drizzle",
    57: "dense freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "violent showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with light hail",
    99: "thunderstorm with heavy hail",
}
_COORDINATES = re.compile(r"([-+]?[0-9]+(?:\.[0-9]+)?)\s*,\s*([-+]?[0-9]+(?:\.[0-9]+)?)")
#: Geocoding matches a name only in its language. `ja` precedes `zh`, since both use kanji.
_SCRIPT_PATTERNS = {
    "ja": "[\u3040-\u30ff]",
    "zh": "[\u4e00-\u9fff]",
    "ko": "[\uac00-\ud7af]",
    "ru": "[\u0400-\u04ff]",
}
_MAX_CACHE_SIZE = 1000


async def fetch_current(ctx: Context, city: str, units: Units) -> CurrentWeather:
    location = await _resolve_location(ctx, city)
    body = await _fetch_weather(
        ctx, location, units, current=",".join([*_CURRENT_FIELDS, "weather_code"])
    )
    with _translate_parse_errors(location.name):
        current_values = body["current"]
        values = {
            field: current_values.get(variable) for variable, field in _CURRENT_FIELDS.items()
        }
        conditions = _CONDITIONS.get(current_values.get("weather_code"))
        return CurrentWeather(
            place=location,
            units=units,
            time=current_values["time"],
            conditions=conditions,
            **values,
        )


async def fetch_forecast(ctx: Context, city: str, days: int, units: Units) -> Forecast:
    location = await _resolve_location(ctx, city)
    names = [*_DAILY_FIELDS, "weather_code"]
    body = await _fetch_weather(ctx, location, units, daily=",".join(names), forecast_days=days)
    with _translate_parse_errors(location.name):
        dates = body["daily"]["time"]
        columns = [body["daily"].get(name) or [None] * len(dates) for name in names]
        daily = [
            DailyForecast(
                date=day,
                conditions=_CONDITIONS.get(code),
                **dict(zip(_DAILY_FIELDS.values(), values, strict=True)),
            )
            for day, *values, code in zip(dates, *columns, strict=True)
            if any(value is not None for value in values)
        ][:days]
    if not daily:
        raise SkillError("UNAVAILABLE", f"the weather service has no forecast for {location.name}")
    if len(daily) < days:
        ctx.degrade("high", f"The forecast for {location.name} has {len(daily)} of {days} days.")
    return Forecast(place=location, units=units, days=daily)


async def _resolve_location(ctx: Context, city: str) -> Location:
    city = " ".join(city.replace("，", ", ").split())
    if coordinates := _COORDINATES.fullmatch(city):
        latitude, longitude = map(float, coordinates.groups())
        if abs(latitude) > 90 or abs(longitude) > 180:
            message = f'"{city}" is out of range; give the latitude first, then the longitude'
            raise SkillError("INVALID_PARAMS", message)
        return Location(name=city, latitude=latitude, longitude=longitude)
    # Cache geocoding results, saving one of the two requests per call.
    cache: dict[str, Location] = ctx.resource("places", dict)
    if city not in cache:
        location = await _geocode_city(ctx, city)
        if len(cache) >= _MAX_CACHE_SIZE:
            cache.clear()
        cache[city] = location
    return cache[city]


async def _geocode_city(ctx: Context, city: str) -> Location:
    language = next(
        (code for code, pattern in _SCRIPT_PATTERNS.items() if re.search(pattern, city)), "en"
    )
    body = await _fetch_json(
        ctx, _GEOCODING_ENDPOINT, {"name": city, "count": 1, "language": language}
    )
    with _translate_parse_errors(city):
        for match in body.get("results") or ():
            parts = [match["name"], match.get("admin1"), match.get("country")]
            name = ", ".join(dict.fromkeys(filter(None, parts)))
            return Location(name=name, latitude=match["latitude"], longitude=match["longitude"])
    message = f'no location matches "{city}"; try its English name, or "latitude, longitude"'
    raise SkillError("NOT_FOUND", message)


async def _fetch_weather(ctx: Context, location: Location, units: Units, **params: Any) -> Any:
    coordinates = {
        "latitude": location.latitude,
        "longitude": location.longitude,
        "timezone": "auto",
    }
    return await _fetch_json(
        ctx,
        _FORECAST_ENDPOINT,
        coordinates | params | (_IMPERIAL_PARAMS if units == "imperial" else {}),
    )


async def _fetch_json(ctx: Context, endpoint: tuple[str, str, str], query: dict[str, Any]) -> Any:
    env_var, default_url, path = endpoint
    api_key = ctx.env.get("SKILLWAY_WEATHER_KEY")
    # Paid plans use separate hosts; the free ones do not permit commercial use.
    default_url = default_url.replace("://", "://customer-") if api_key else default_url
    try:
        base_url = parse_http_url(ctx.env.get(env_var, default_url))
    except SkillError as error:
        raise SkillError("NOT_CONFIGURED", f"{env_var} is invalid: {error.message}") from None
    url = base_url.copy_with(path=base_url.path.rstrip("/").removesuffix(path) + path)
    request = build_request("GET", merge_params(url, query | {"apikey": api_key}))
    async with open_response(ctx, request, check_host=False) as response:
        return await read_json(response)


@contextmanager
def _translate_parse_errors(location_name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError):
        message = f"the weather service's response for {location_name} lacks the requested fields"
        raise SkillError("PARSE_FAILED", message) from None
