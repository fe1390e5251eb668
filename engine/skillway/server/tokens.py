"""Maps bearer tokens to callers."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from hashlib import sha256

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError, UsageError
from skillway.settings.model import OWNER, SETTINGS_FILE, Settings

_TOKEN = re.compile(r"[!-~]{16,}")


class TokenStore:
    """The tokens of `server.callers` and of the owner. Every caller is untrusted.

    Raises UsageError for a token that is missing, weak or shared.

    Args:
        owner_roles: The roles of the runs that the owner starts.
        variable: The environment variable that sets the owner's token.
    """

    def __init__(
        self, settings: Settings, owner_roles: Sequence[str], variable: str = "SKILLWAY_TOKEN"
    ) -> None:
        self._callers: dict[bytes, Caller] = {}
        configured = settings.environment.get(variable)
        #: The owner's token if it was generated, in which case it must be printed.
        self.generated_token = None if configured else secrets.token_urlsafe(24)
        token = configured or str(self.generated_token)
        self._add_token(token, Caller(OWNER, owner_roles), variable)
        settings.secrets.register(variable if configured else "the printed token", token)
        for name, entry in settings.server.callers.items():
            label = f"the token of {name} in {SETTINGS_FILE}"
            try:
                token = settings.resolve_secret(entry.token)
            except SkillError as error:
                raise UsageError(f"{label}: {error.message}", error.code) from None
            self._add_token(token, Caller(name, entry.roles), label)
            if not entry.token.secret_names:
                settings.secrets.register(label, token, is_secret=True)

    def _add_token(self, token: str, caller: Caller, label: str) -> None:
        if not _TOKEN.fullmatch(token):
            message = f"{label} must be 16 or more ASCII characters, with no space"
            raise UsageError(f'{message}; "openssl rand -hex 24" makes one', "INVALID_SETTINGS")
        if other := self.find_caller(token.encode()):
            message = f"{label} is also that of {other.id}; give each caller its own"
            raise UsageError(message, "INVALID_SETTINGS")
        self._callers[sha256(token.encode()).digest()] = caller

    def find_caller(self, token: bytes) -> Caller | None:
        # Look up by digest, so that timing reveals nothing about any token.
        return self._callers.get(sha256(token).digest())
