"""The `weather_best_day` skill."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, Field

from skillway import Context, SkillError, skill
from skillway_skills.weather._models import DailyForecast, Forecast

#: Penalty-free thresholds, in °C and km/h.
_MIN_MILD, _MAX_MILD, _MAX_CALM_WIND = 5, 28, 25


class RankedDay(BaseModel):
    date: date
    penalty: float = Field(description="0 is dry, calm and mild in every place.")
    weather: str


class Ranking(BaseModel):
    best: RankedDay
    days: list[RankedDay] = Field(description="Best first; of equal days, the earlier.")


@skill(
    effect="read",
    domain="weather",
    errors=["NO_DAY"],
    expect=lambda ranking: all(ranking.best.penalty <= day.penalty for day in ranking.days),
    use_when=["forecasts have been fetched, and the day with the best weather is to be chosen"],
    avoid_when=["two cities and a calendar are given, and no forecast yet; use pick_travel_day"],
    examples=["Which of these days has the best weather in both places?"],
)
def weather_best_day(
    forecasts: Annotated[list[Forecast], Field(min_length=1, max_length=100)],
    ctx: Context,
    among: list[date] | None = None,
) -> Ranking:
    """Rank days by how dry, calm and mild they are in all the given places together.

    Args:
        forecasts: What weather_forecast gave for each place.
        among: The days to choose from. Default: all that are forecast.
    """
    by_date = [{day.date: day for day in forecast.days} for forecast in forecasts]
    dates = sorted(set().union(*by_date) if among is None else set(among))
    if not dates:
        raise SkillError("NO_DAY", "there is no free day to choose from; look further ahead")
    ranked = []
    for day_date in dates:
        days = [
            (forecast, index.get(day_date))
            for forecast, index in zip(forecasts, by_date, strict=True)
        ]
        penalties = [
            _compute_penalty(day, forecast.units == "imperial") if day else None
            for forecast, day in days
        ]
        if None not in penalties:
            weather = "; ".join(_describe_day(forecast, day) for forecast, day in days if day)
            penalty = round(sum(filter(None, penalties)), 1)
            ranked.append(RankedDay(date=day_date, penalty=penalty, weather=weather))
    if not ranked:
        message = f"no day from {dates[0]} to {dates[-1]} has a full forecast for every place"
        raise SkillError("NO_DAY", message)
    if skipped := len(dates) - len(ranked):
        note = f"{skipped} of {len(dates)} days were not compared, as their forecast is incomplete."
        ctx.degrade("high", note)
    ranked.sort(key=lambda day: day.penalty)
    return Ranking(best=ranked[0], days=ranked)


def _compute_penalty(day: DailyForecast, is_imperial: bool) -> float | None:
    """Return None if a value is missing, so that missing data never scores as good weather."""
    high, low, rain, wind = day.high, day.low, day.precipitation, day.wind_speed
    if high is None or low is None or rain is None or wind is None:
        return None
    if is_imperial:
        high, low, rain, wind = (high - 32) / 1.8, (low - 32) / 1.8, rain * 25.4, wind * 1.609
    # Some weather models give no probability; derive it from the amount.
    probability = 100 * (rain > 0) if day.precipitation_chance is None else day.precipitation_chance
    discomfort = max(0, _MIN_MILD - low) + max(0, high - _MAX_MILD)
    return probability / 10 + rain + max(0, wind - _MAX_CALM_WIND) / 2 + discomfort / 2


def _describe_day(forecast: Forecast, day: DailyForecast) -> str:
    scale = "°F" if forecast.units == "imperial" else "°C"
    parts = [day.conditions, f"{day.low:g} to {day.high:g} {scale}"]
    if day.precipitation_chance is not None:
        parts.append(f"{day.precipitation_chance:g}% chance of rain or snow")
    return f"{forecast.place.name}: {', '.join(filter(None, parts))}"
