"""A run's inputs with each secret replaced by a placeholder, so that they can be stored."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from skillway.common.errors import SkillError, UsageError
from skillway.common.records import Record
from skillway.common.values import JsonObject, map_strings
from skillway.settings.secrets import MASK, URL_PASSWORD, Secrets


@dataclass(frozen=True)
class StoredInputs(Record):
    """A placeholder is a secret's name, or a password's number, between two copies of `mark`."""

    values: JsonObject
    #: Random, so that no input can request a secret by imitating it. None without placeholders.
    mark: str | None

    def with_mark_of(self, other: StoredInputs) -> StoredInputs:
        """Adopt the mark of `other`, so that equal inputs have equal placeholders."""
        if not ((old := self.mark) and (new := other.mark)):
            return self
        return StoredInputs(map_strings(self.values, lambda text: text.replace(old, new)), new)

    def mask_placeholders(self, value: Any) -> Any:
        pattern = f"{self.mark}.+?{self.mark}"
        return map_strings(value, lambda text: re.sub(pattern, MASK, text)) if self.mark else value

    def reveal_values(
        self, secrets: Secrets, passwords: Mapping[str, str], names: Collection[str] | None = None
    ) -> JsonObject:
        """The original inputs, or only those in `names`. Raises UsageError."""
        values = {k: v for k, v in self.values.items() if names is None or k in names}

        def resolve_placeholder(match: re.Match[str]) -> str:
            if not match[1].isdecimal():
                try:
                    return secrets.get_value(match[1])
                except SkillError as error:
                    raise UsageError(error.message, error.code) from None
            if match[1] not in passwords:
                message = "an input held a password, which was not kept; give that input again"
                raise UsageError(message, "NOT_CONFIGURED")
            secrets.register("", f"://:{passwords[match[1]]}@")
            return passwords[match[1]]

        if not self.mark:
            return values
        pattern = re.compile(f"{self.mark}(.+?){self.mark}")
        return dict(map_strings(values, lambda text: pattern.sub(resolve_placeholder, text)))


def conceal_inputs(inputs: JsonObject, secrets: Secrets) -> tuple[StoredInputs, dict[str, str]]:
    """The inputs to store, and the URL passwords, which are stored apart until the run ends."""
    mark, named_secrets = os.urandom(8).hex(), secrets.list_named_secrets()
    passwords: dict[str, str] = {}

    def extract_password(url: re.Match[str]) -> str:
        if mark in url[2]:
            return url[0]
        secrets.register("", f"{url[0]}@")
        passwords[number := str(len(passwords))] = url[2]
        return f"{url[1]}{mark}{number}{mark}"

    def conceal_text(text: str) -> str:
        for value, name in named_secrets:
            text = text.replace(value, f"{mark}{name}{mark}")
        return URL_PASSWORD.sub(extract_password, text) if "://" in text else text

    values = map_strings(inputs, conceal_text)
    return StoredInputs(values, None if values == inputs else mark), passwords
