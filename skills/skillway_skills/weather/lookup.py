"""The `weather_current` and `weather_forecast` skills."""

from typing import Annotated, Any

from pydantic import Field

from skillway import Context, skill
from skillway_skills.weather._models import CurrentWeather, Forecast, Units
from skillway_skills.web._statuses import HTTP_ERRORS

_City = Annotated[str, Field(pattern=r"\S", max_length=200)]
_SKILL_OPTIONS: dict[str, Any] = {
    "domain": "weather",
    "errors": [*HTTP_ERRORS, "NOT_CONFIGURED", "PARSE_FAILED"],
    "optional_env": ["SKILLWAY_WEATHER_URL", "SKILLWAY_GEOCODING_URL", "SKILLWAY_WEATHER_KEY"],
}


def _is_plausible(*temperatures: float | None) -> bool:
    """Range-check in °C or °F. Weather models mark missing data with sentinels such as -9999."""
    return all(-150 < value < 150 for value in temperatures if value is not None)


@skill(
    effect="read",
    expect=lambda weather: _is_plausible(weather.temperature),
    use_when=["someone asks what the weather is like in a place right now"],
    avoid_when=["they ask about later today, tomorrow or the coming days; use weather_forecast"],
    examples=["How warm is it in Lisbon?", "北京现在天气怎么样"],
    **_SKILL_OPTIONS,
)
async def weather_current(city: _City, ctx: Context, units: Units = "metric") -> CurrentWeather:
    """Look up the weather in a place at this moment: temperature, conditions, humidity and wind.

    Args:
        city: A place's name, such as "Paris" or "Paris, France", or "latitude, longitude".
    """
    from skillway_skills.weather._open_meteo import fetch_current

    return await fetch_current(ctx, city, units)


@skill(
    effect="read",
    expect=lambda forecast: all(_is_plausible(day.high, day.low) for day in forecast.days),
    use_when=["someone asks about the weather today, tomorrow or in the next two weeks"],
    avoid_when=[
        "they ask about this moment; use weather_current",
        "they ask about past weather, or further ahead than 16 days",
    ],
    examples=["Will it rain in Oslo this weekend?", "上海未来三天的天气预报"],
    **_SKILL_OPTIONS,
)
async def weather_forecast(
    city: _City, ctx: Context, days: Annotated[int, Field(ge=1, le=16)] = 7, units: Units = "metric"
) -> Forecast:
    """Look up a place's forecast day by day: high and low, rain or snow, and wind.

    Args:
        city: A place's name, such as "Paris" or "Paris, France", or "latitude, longitude".
        days: How many days, with today as the first.
    """
    from skillway_skills.weather._open_meteo import fetch_forecast

    return await fetch_forecast(ctx, city, days, units)
