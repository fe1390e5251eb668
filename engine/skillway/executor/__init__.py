"""The one path for a skill call: authorization, guards, limits, circuit breakers, isolation."""
