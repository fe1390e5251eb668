"""Output models of the weather skills. A value that the service lacks is None."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel, Field

Units = Literal["metric", "imperial"]
ATTRIBUTION = "Weather data by Open-Meteo.com (CC BY 4.0)"


class Location(BaseModel):
    name: str = Field(description="With its region and country, to show which place was meant.")
    latitude: float
    longitude: float


class WeatherReport(BaseModel):
    place: Location
    units: Units = Field(description="metric: °C, km/h and mm. imperial: °F, mph and inches.")
    source: str = ATTRIBUTION


class CurrentWeather(WeatherReport):
    time: datetime = Field(description="When the values hold, in the place's own time.")
    conditions: str | None
    temperature: float
    feels_like: float | None
    humidity: float | None = Field(description="In percent.")
    wind_speed: float | None


class DailyForecast(BaseModel):
    date: date
    conditions: str | None
    high: float | None
    low: float | None
    precipitation: float | None
    precipitation_chance: float | None = Field(description="In percent.")
    wind_speed: float | None = Field(description="The day's highest.")


class Forecast(WeatherReport):
    days: list[DailyForecast] = Field(description="From today, by the place's own calendar.")
