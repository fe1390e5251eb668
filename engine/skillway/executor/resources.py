"""Objects that an engine's calls share, such as a connection pool or a browser."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from skillway.common.logs import logger

_CLOSE_TIMEOUT = 10
_CLOSE_METHODS = ("aclose", "close", "dispose")


async def call_without_blocking(function: Callable[[], Any]) -> Any:
    """Call a function that may be sync or async, without blocking the loop."""
    is_async = inspect.iscoroutinefunction(function)
    result = function() if is_async else await asyncio.to_thread(function)
    return await result if inspect.isawaitable(result) else result


class Resources:
    def __init__(self) -> None:
        self._resources: dict[Hashable, tuple[Any, Callable[[Any], object] | None]] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get_or_create(
        self, key: Hashable, create: Callable[[], Any], close: Callable[[Any], object] | None
    ) -> Any:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._resources or _has_failed(self._resources[key][0]):
                if inspect.iscoroutine(resource := create()):
                    resource = asyncio.ensure_future(resource)
                self._resources[key] = resource, close
            resource = self._resources[key][0]
        # One call's timeout must not cancel what the others are waiting for too.
        return asyncio.shield(resource) if isinstance(resource, asyncio.Task) else resource

    async def close(self) -> None:
        while self._resources:
            key, (resource, close) = self._resources.popitem()
            try:
                await asyncio.wait_for(_close_resource(resource, close), _CLOSE_TIMEOUT)
            except Exception as error:
                type_names = type(key).__name__, type(error).__name__
                logger.warning("a shared %s failed to close: %s", *type_names)


def _has_failed(resource: Any) -> bool:
    is_done = isinstance(resource, asyncio.Task) and resource.done()
    return is_done and (resource.cancelled() or bool(resource.exception()))


async def _close_resource(resource: Any, close: Callable[[Any], object] | None) -> None:
    if _has_failed(resource):
        return
    instance = await resource if isinstance(resource, asyncio.Task) else resource
    methods = filter(None, (getattr(instance, name, None) for name in _CLOSE_METHODS))
    if close_instance := partial(close, instance) if close else next(methods, None):
        await call_without_blocking(close_instance)
