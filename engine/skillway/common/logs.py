"""Log records that carry a run's id, with secrets masked."""

from __future__ import annotations

import json
import logging
import sys
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("skillway")
logger.addHandler(logging.NullHandler())

_FIELDS = ("event", "run_id", "conversation", "step", "skill", "status", "code", "seconds")


class MaskedLogger(logging.LoggerAdapter[logging.Logger]):
    """Masks before a record exists, so that no handler ever sees a secret."""

    def __init__(self, mask: Callable[[str], str], **fields: Any) -> None:
        super().__init__(logger, fields)
        self._mask = mask

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        if not self.isEnabledFor(level):
            return
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
        if exception := options.get("exc_info"):
            error = exception if isinstance(exception, BaseException) else sys.exception()
            text += "\n" + "".join(traceback.format_exception(error))
        extra = {
            k: self._mask(v) if isinstance(v, str) else v
            for k, v in options.get("extra", {}).items()
        }
        self.logger.log(level, "%s", self._mask(text), extra={**(self.extra or {}), **extra})


class JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        fields = {name: getattr(record, name, None) for name in _FIELDS}
        return json.dumps(line | {k: v for k, v in fields.items() if v is not None})
