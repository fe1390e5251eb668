"""Replacing personal data with pseudonyms of the same format.

Equal values get equal pseudonyms, so inputs, mocks and outputs stay consistent. Personal data is
detected by a value pattern or by its field name; a name that occurs only in free text is missed.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from skillway.registry.search.lexical import split_identifier

_Factory = Callable[[int], str]


def _passes_luhn(text: str) -> bool:
    digits = [int(digit) for digit in re.sub(r"\D", "", text)][::-1]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0


_VALUE_RULES: dict[str, tuple[str, _Factory]] = {
    "email": (
        r"[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,8}",
        "person{}@example.com".format,
    ),
    "account": (r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?", "XX00{:016}".format),
    "identity": (
        r"[0-9]{3}-[0-9]{2}-[0-9]{4}|[1-9][0-9]{5}(?:19|20)[0-9]{9}[0-9Xx]",
        "000-00-{:04}".format,
    ),
    "card": (r"[0-9](?:[ -]?[0-9]){12,18}", "0000 0000 0000 {:04}".format),
    "ip": (r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}", lambda n: f"192.0.{2 + n // 255}.{n % 255}"),
    "phone": (
        r"\+[0-9](?:[ ().-]{0,2}[0-9]){7,14}|\(?[0-9]{3}\)?[ .-][0-9]{3}[ .-][0-9]{4}"
        r"|0[0-9]{1,4}[ /-][0-9]{3,4}[ -]?[0-9]{3,5}|1[3-9][0-9]{9}",
        "+1 555 {:04}".format,
    ),
}
_VALUE_PATTERN = re.compile(
    "(?<![A-Za-z0-9])(?:{})(?![A-Za-z0-9])".format(
        "|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in _VALUE_RULES.items())
    )
)
_FIELD_RULES: list[tuple[str, _Factory]] = [
    (r"password|passwd|secret|token|api key|authorization|cookie|密码", "hidden-{}".format),
    (r"birth|\bdob\b|生日|出生", lambda n: f"{1900 + n % 100}-01-01"),
    (r"phone|mobile|\btel\b|\bfax\b|电话|手机", "+1 555 {:04}".format),
    (r"address|street|\bzip\b|post ?code|postal|地址", "{} Example Street".format),
    (
        r"passport|\bssn\b|\biban\b|card number|account number|tax id|licen[cs]e number|身份证",
        "ID-{:06}".format,
    ),
    (
        r"^(first|last|full|given|family|middle|nick|sur|user|display"
        r"|customer|contact|client|employee|patient)? ?names?$"
        r"|^(customer|client|contact|employee|patient|person|user|author|owner|recipient|sender)s?$|姓名|客户$",
        "Person {}".format,
    ),
]


class Pseudonymizer:
    def __init__(self, *data: Any) -> None:
        """`data` is everything to be masked, since a name in one value can occur in another."""
        self._pseudonyms: dict[str, str] = {}
        self._counts: Counter[_Factory] = Counter()
        self._collect_values(list(data), None)
        # A short value, such as an initial, is replaced only as a complete field value.
        substrings = [text for text in self._pseudonyms if len(text) > 2 or not text.isascii()]
        alternatives = "|".join(map(re.escape, sorted(substrings, key=len, reverse=True))) or "(?!)"
        pattern = rf"(?<![A-Za-z0-9])(?:{alternatives})(?![A-Za-z0-9])"
        self._collected_pattern = re.compile(pattern, re.IGNORECASE)
        self._casefolded = {key.casefold(): value for key, value in self._pseudonyms.items()}

    def _get_pseudonym(self, text: str, factory: _Factory) -> str:
        if text not in self._pseudonyms:
            self._counts[factory] += 1
            self._pseudonyms[text] = factory(self._counts[factory])
        return self._pseudonyms[text]

    def _collect_values(self, value: Any, factory: _Factory | None) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self._collect_values(item, _get_factory(key))
        elif isinstance(value, list):
            for item in value:
                self._collect_values(item, factory)
        elif (
            factory
            and isinstance(value, str)
            and value.strip("* ")
            and not _VALUE_PATTERN.fullmatch(value)
        ):
            self._get_pseudonym(value, factory)

    def mask_value(self, value: Any, is_personal: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                self.mask_value(k): self.mask_value(v, bool(_get_factory(k)))
                for k, v in value.items()
            }
        if isinstance(value, list):
            return [self.mask_value(item, is_personal) for item in value]
        if type(value) is int and is_personal and value > 9999:
            return int(self._get_pseudonym(f"\0{value}", _generate_number))
        if not isinstance(value, str):
            return value
        if is_personal and value in self._pseudonyms:
            return self._pseudonyms[value]
        text = _VALUE_PATTERN.sub(self._replace_match, value)
        return self._collected_pattern.sub(
            lambda m: self._casefolded.get(m[0].casefold(), "***"), text
        )

    def _replace_match(self, match: re.Match[str]) -> str:
        kind = str(match.lastgroup)
        if kind == "card" and not _passes_luhn(match[0]):
            return match[0]
        return self._get_pseudonym(match[0], _VALUE_RULES[kind][1])


def _generate_number(count: int) -> str:
    return str(10_000 + count)


def _get_factory(field: str) -> _Factory | None:
    words = " ".join(split_identifier(field).casefold().replace("-", " ").split())
    return next((factory for pattern, factory in _FIELD_RULES if re.search(pattern, words)), None)
