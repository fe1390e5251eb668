"""Searching skills and workflows by query, without a language model."""

from skillway.registry.search.index import SearchIndex

__all__ = ["SearchIndex"]
