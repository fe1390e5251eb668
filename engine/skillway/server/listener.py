"""Opens the listening socket of an HTTP server."""

from __future__ import annotations

import errno
import socket

from skillway.common.errors import UsageError


def open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        error_number = getattr(error, "errno", None)
        option = "--port" if error_number in (errno.EADDRINUSE, errno.EACCES) else "--host"
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"cannot listen on {host} port {port}: {cause}; choose another {option}"
        raise UsageError(message, "UNAVAILABLE") from None
    # Accepted sockets inherit TCP_NODELAY. asyncio does not set it on a socket created this way,
    # and each response body would then wait for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
