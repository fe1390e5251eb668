"""Terminal output: results go to stdout, everything else to stderr."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from skillway.common.errors import UsageError

_CONTROL_CHARS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ANSI_CODES = {"green": 32, "yellow": 33, "red": 31, "cyan": 36, "dim": 2, "bold": 1}

#: Longer cells are ignored in column widths, so they misalign only their own row.
_MAX_COLUMN_WIDTH = 60

_result_stream: TextIO | None = None


class _MaskingStream:
    """A stream wrapper that masks secrets in what skills print."""

    def __init__(self, stream: TextIO, mask: Callable[[str], str]) -> None:
        self._stream, self._mask = stream, mask

    def write(self, text: str) -> int:
        self._stream.write(self._mask(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def reserve_stdout(mask: Callable[[str], str]) -> None:
    """Reserve stdout for results, redirecting the output of skills and subprocesses to stderr."""
    global _result_stream
    sys.stdout.flush()
    _result_stream = os.fdopen(
        os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace"
    )
    os.dup2(2, 1)
    sys.stdout = sys.stderr = _MaskingStream(sys.stderr, mask)


def get_result_stream() -> TextIO:
    return _result_stream or sys.stdout


def _write_text(stream: TextIO, text: str, colour: str | None, end: str) -> None:
    # Escape control characters so that data cannot move the cursor or hide an approval prompt.
    text = _CONTROL_CHARS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    if colour and stream.isatty() and "NO_COLOR" not in os.environ:
        text = f"\x1b[{_ANSI_CODES[colour]}m{text}\x1b[0m"
    print(text, file=stream, end=end, flush=True)


def print_result(text: str, colour: str | None = None, end: str = "\n") -> None:
    _write_text(get_result_stream(), text, colour, end)


def print_note(text: str, colour: str | None = None, end: str = "\n") -> None:
    _write_text(sys.stderr, text, colour, end)


def print_model_wait() -> None:
    """Print a status line on a TTY, since a local model can take minutes to respond."""
    if sys.stderr.isatty():
        print_note("Waiting for the model…", "dim")


def print_json(data: Any) -> None:
    is_terminal = get_result_stream().isatty()
    text = json.dumps(data, indent=2 if is_terminal else None, ensure_ascii=not is_terminal)
    print(text, file=get_result_stream(), flush=True)


def print_table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Print `rows` in aligned columns, truncated to the terminal width on a TTY."""
    rows = list(rows)
    widths = [
        max((len(cell) for cell in column if len(cell) <= _MAX_COLUMN_WIDTH), default=0)
        for column in zip(*rows, strict=True)
    ]
    stream = get_result_stream()
    max_width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
    for row in rows:
        line = (indent + "  ".join(map(str.ljust, row, widths))).rstrip()
        print_result(line[: max_width - 1] + "…" if 0 < max_width < len(line) else line)


def print_records(
    records: Sequence[Any], rows: Iterable[Sequence[str]], as_json: bool, empty_note: str
) -> None:
    """Print `records` as JSON, or else their `rows` as a table."""
    if as_json:
        print_json([record.to_dict() for record in records])
    elif records:
        print_table(rows)
    else:
        print_note(empty_note)


def write_file(path: Path, text: str, mode: str = "w") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}") from None


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
