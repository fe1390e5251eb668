"""Starts workflows on a schedule."""

from skillway.triggers.scheduler import Scheduler

__all__ = ["Scheduler"]
