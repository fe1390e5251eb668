"""Tracks the values of secrets, to mask them in everything that is displayed or stored."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from skillway.common.errors import SkillError, find_closest_name
from skillway.common.values import SecretName, SecretTemplate, map_strings

MASK = "***"
_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|WEBHOOK|(KEY|TOKEN|CREDENTIALS?|(^|_)(PASS|PIN|AUTH|DSN)|_PWD)$", re.I
)
URL_PASSWORD = re.compile(r'(://[^\s:/@"]{0,256}:)([^\s/"]{1,1024})(?=@)')
_QUERY_PASSWORD = re.compile(r"[?&;](?:password|pwd|token|api_?key|secret)=([^&;\s]+)", re.I)
#: Matches values that are short or common enough to occur in ordinary data.
_COMMON_WORD = re.compile(r".{0,7}|[a-z]{0,11}(_[a-z]{1,11})?", re.DOTALL)


class _ValueSet:
    """A thread-safe, growing set of values, with a regex that matches their encodings."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.values: set[str] = set()
        self.pattern: re.Pattern[str] | None = None

    def add(self, values: Iterable[str]) -> None:
        if new_values := set(filter(None, values)) - self.values:
            with self._lock:
                self.pattern = _compile_pattern(merged := self.values | new_values)
                self.values = merged


class Secrets:
    """Messages are masked for every suspected secret. Data, which later steps consume, is masked
    only for confirmed ones: a value read as `secrets.NAME`, and a password or secret-named variable
    that is not a common word."""

    def __init__(self, environment: Mapping[str, str], previous: Secrets | None = None) -> None:
        self._environment = environment
        # Shared with `previous`, which runs that started before a reload still mask with.
        self._names: dict[str, str] = previous._names if previous else {}
        self._suspected: _ValueSet = previous._suspected if previous else _ValueSet()
        self._confirmed: _ValueSet = previous._confirmed if previous else _ValueSet()

    def register(self, name: str, value: str, *, is_secret: bool = False) -> None:
        """Register a variable or setting for masking if `value` is, or contains, a secret."""
        passwords = [match[2] for match in URL_PASSWORD.finditer(value)]
        passwords += _QUERY_PASSWORD.findall(value)
        passwords += [unquote(password) for password in passwords]
        if is_secret or _SECRET_NAME.search(name):
            passwords.append(value)
            self._names[value] = name
        confirmed = [candidate for candidate in passwords if not _COMMON_WORD.fullmatch(candidate)]
        self._suspected.add(passwords)
        self._confirmed.add([*confirmed, value] if is_secret else confirmed)

    def register_suspected(self, variables: Mapping[str, str], *, include_all: bool) -> None:
        """Mask secret-named `variables`, or all with `include_all`, in messages but not in data."""
        values = (v for k, v in variables.items() if include_all or _SECRET_NAME.search(k))
        self._suspected.add(value for value in values if not _COMMON_WORD.fullmatch(value))

    def get_value(self, name: str) -> str:
        """Return the variable `name` and register it as a secret. Raises `NOT_CONFIGURED`."""
        if not (value := self._environment.get(name)):
            hint = "put it in the environment or in .env"
            if (match := find_closest_name(name, self._environment, 0.8)) and match != name:
                hint = f'did you mean "{match}"?'
            raise SkillError("NOT_CONFIGURED", f"the secret {name} is not set; {hint}")
        self.register(name, value, is_secret=True)
        return value

    def resolve_arguments(self, arguments: Any) -> Any:
        """Return `arguments` with each SecretTemplate replaced by its value."""

        def render_segment(segment: str | SecretName) -> str:
            if isinstance(segment, str):
                return segment
            value = self.get_value(segment.name)
            return quote(value, safe="") if segment.percent_encoded else value

        return map_strings(
            arguments, lambda ref: "".join(map(render_segment, ref.segments)), SecretTemplate
        )

    def mask(self, message: str) -> str:
        if pattern := self._suspected.pattern:
            message = pattern.sub(MASK, message)
        return URL_PASSWORD.sub(rf"\1{MASK}", message) if "://" in message else message

    def mask_data(self, value: Any) -> Any:
        pattern = self._confirmed.pattern
        return map_strings(value, lambda text: pattern.sub(MASK, text)) if pattern else value

    def list_named_secrets(self) -> list[tuple[str, str]]:
        """Return (value, name) for each variable that is a confirmed secret."""
        named = [(value, name) for value, name in list(self._names.items()) if len(value) >= 8]
        return [(v, n) for v, n in named if v in self._confirmed.values and n in self._environment]


def _compile_pattern(values: set[str]) -> re.Pattern[str]:
    encodings = {encoding for value in values for encoding in _list_encodings(value)}
    # A short value matches only at word boundaries, or "12" would be masked in every number.
    alternatives = (
        re.escape(text) if len(text) >= 6 else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(encodings, key=len, reverse=True)
    )
    return re.compile("|".join(alternatives))


def _list_encodings(value: str) -> set[str]:
    raw = value.encode(errors="surrogateescape")
    encoded = {quote(raw, safe=""), quote(raw), quote_plus(raw), quote(raw, safe="!$&'()*+,;=:@/?")}
    lower_case = {re.sub("%[0-9A-F]{2}", lambda m: m[0].lower(), text) for text in encoded}
    escaped = {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    return {value, repr(value)[1:-1], repr(raw)[2:-1], *encoded, *lower_case, *escaped}
