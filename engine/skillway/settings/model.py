"""The typed sections of `skillway.yaml`. Its validation and JSON Schema derive from these types."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from skillway.authoring.context import Caller
from skillway.authoring.signature import DEFAULT_SLOTS, VERSION_PATTERN, Effect
from skillway.common.coercion import JsonPath, SchemaMismatchError
from skillway.common.values import map_strings
from skillway.language.document import Node, locate_path
from skillway.language.findings import Finding
from skillway.settings import validators
from skillway.settings.secrets import Secrets
from skillway.settings.validators import Validator, allow_shorthand, require

SETTINGS_FILE = "skillway.yaml"
#: The caller id of the token that `serve` prints.
OWNER = "owner"
#: Matches a `Host` header or an entry of `server.hosts`: a name or address, and an optional port.
HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]{1,5})?")
#: A quarter below the 51,200 history events at which Temporal terminates a workflow.
MAX_HISTORY_EVENTS = 38_000
DEFAULT_QUEUE = "skillway"
_SECRET_REFERENCE = re.compile(r"\$\{\{\s*secrets\.(\w+)\s*\}\}")
_CALLER_ID = re.compile(r"\w[\w.@+-]{0,63}")


@dataclass(frozen=True)
class SecretRef:
    """A setting's text, split at each `${{ secrets.NAME }}`. `resolve_secret` gives its value."""

    text: str
    #: The text before, between and after `secret_names`.
    literals: tuple[str, ...]
    secret_names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        segments = _SECRET_REFERENCE.split(text)
        return cls(text, tuple(segments[::2]), tuple(segments[1::2]))

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: Any) -> Any:
        return handler.generate_schema(Annotated[str, Validator(cls.parse)])


_EMPTY = SecretRef.parse("")
#: Seconds.
Duration = Annotated[
    float, Validator(validators.validate_duration, "plain", type=["string", "number"])
]
_Interval = Annotated[Duration, require(bool, "must be a duration above 0, such as 20s or 5m")]
_PositiveInt = Annotated[int, require(lambda number: number >= 1, "must be at least 1")]
_NonNegativeInt = Annotated[int, require(lambda number: number >= 0, "must be at least 0")]
_Identifier = Annotated[
    str,
    require(
        str.isidentifier, "must be letters, digits and underscores, as it is part of a skill's name"
    ),
]


@dataclass(frozen=True)
class ModelSettings:
    base_url: SecretRef = _EMPTY
    api_key: SecretRef = _EMPTY
    name: SecretRef = _EMPTY
    mode: Annotated[SecretRef, Validator(enum=["tools", "json"])] = _EMPTY
    embeddings: SecretRef = _EMPTY


@dataclass(frozen=True)
class SmtpSettings:
    url: SecretRef = _EMPTY
    from_: SecretRef = _EMPTY


@dataclass(frozen=True)
class Role:
    permissions: tuple[str, ...] = ()
    #: None if the role does not restrict them.
    folders: tuple[str, ...] | None = None
    databases: tuple[str, ...] | None = None


@dataclass(frozen=True)
class AllowSettings:
    #: The non-public hosts that an untrusted caller may reach.
    hosts: tuple[Annotated[str, Validator(str.lower)], ...] = ()
    #: The skills that an untrusted caller may run without approval.
    effects: tuple[str, ...] = ()


@dataclass(frozen=True)
class HealthSettings:
    #: The failure count that opens a circuit breaker; 0 disables circuit breakers.
    failures: _NonNegativeInt = 5
    probe_every: _Interval = 5.0
    check_every: _Interval = 30.0


@dataclass(frozen=True)
class TlsSettings:
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    server_name: str | None = None


@dataclass(frozen=True)
class TemporalSettings:
    """`load_settings` applies the overrides from `SKILLWAY_TEMPORAL*` and `SKILLWAY_STORE`."""

    address: SecretRef = _EMPTY
    namespace: SecretRef = SecretRef.parse("default")  # noqa: RUF009 (immutable)
    queue: SecretRef = SecretRef.parse(DEFAULT_QUEUE)  # noqa: RUF009 (immutable)
    api_key: SecretRef = _EMPTY
    store: SecretRef = _EMPTY
    #: None enables TLS only if there is an `api_key`.
    tls: Annotated[
        Annotated[TlsSettings, Validator(type="object")] | bool | None,
        require(
            lambda tls: isinstance(tls, bool) or (tls.cert is None) == (tls.key is None),
            'must have both "cert" and "key", or neither',
        ),
    ] = None
    heartbeat: Annotated[Duration, require(lambda value: value >= 1, "must be at least 1s")] = 30.0
    events_per_part: Annotated[
        int,
        require(lambda n: 0 < n <= MAX_HISTORY_EVENTS, f"must be from 1 to {MAX_HISTORY_EVENTS:,}"),
    ] = 6000


@dataclass(frozen=True)
class Rollout:
    #: The percentage of callers by version.
    shares: Mapping[str, float]
    #: The pinned version by caller id.
    callers: Mapping[str, str]

    @classmethod
    def parse(cls, shares: dict[str, Any]) -> Self:
        callers, errors = shares.pop("callers", {}), list[tuple[JsonPath, str]]()
        for version, share in shares.items():
            if not VERSION_PATTERN.fullmatch(version):
                errors.append(((version,), 'is neither a version, such as "1.0.0", nor "callers"'))
            elif not 0 <= share <= 100:
                errors.append(((version,), "must be a percentage from 0 to 100"))
        if abs((total := sum(s for s in shares.values() if 0 <= s <= 100)) - 100) > 1e-6:
            errors.append(((), f"must have shares that add up to 100, not {total:g}"))
        for caller, version in callers.items():
            if not VERSION_PATTERN.fullmatch(version):
                errors.append((("callers", caller), 'must be a version, such as "1.0.0"'))
        if errors:
            raise SchemaMismatchError(errors)
        return cls(shares, callers)


@dataclass(frozen=True)
class McpTool:
    """A field that is None takes the server's value."""

    name: _Identifier | None = None
    guards: Mapping[str, Literal["input_path", "output_path", "url"]] = field(default_factory=dict)
    effect: Effect | None = None
    timeout: _Interval | None = None
    atomic: bool | None = None
    permissions: tuple[str, ...] | None = None


@dataclass(frozen=True)
class McpServer:
    command: SecretRef | None = None
    args: tuple[SecretRef, ...] = ()
    env: Mapping[str, SecretRef] = field(default_factory=dict)
    cwd: str = ""
    url: SecretRef | None = None
    headers: Mapping[str, SecretRef] = field(default_factory=dict)
    connect_timeout: _Interval = 30.0
    only: tuple[str, ...] = ("*",)
    tools: Mapping[str, McpTool] = field(default_factory=dict)
    effect: Effect = "once"
    timeout: _Interval = 30.0
    atomic: bool = False
    permissions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError('must have either a "command" or a "url"')
        other, keys = ("command", ("args", "env", "cwd")) if self.url else ("url", ("headers",))
        message = f'is only for a server with a "{other}"'
        errors: list[tuple[JsonPath, str]] = [((k,), message) for k in keys if getattr(self, k)]
        if self.url and not self.url.text.startswith(("http://", "https://", "${{")):
            errors.append((("url",), "must start with http:// or https://"))
        if errors:
            raise SchemaMismatchError(errors)


@dataclass(frozen=True)
class ScheduleSettings:
    workflow: str
    cron: Annotated[str, Validator(validators.validate_cron)]
    timezone: Annotated[str, Validator(validators.validate_timezone)] = "UTC"
    #: JSON data in which every string is a SecretRef.
    inputs: Annotated[
        Mapping[str, Annotated[Any, Validator(validators.validate_schedule_input)]],
        Validator(lambda inputs: {k: map_strings(v, SecretRef.parse) for k, v in inputs.items()}),
    ] = field(default_factory=dict)
    overlap: bool = False
    catch_up: Duration = 3600.0
    enabled: bool = True


@dataclass(frozen=True)
class ServerCaller:
    token: SecretRef
    roles: tuple[str, ...] = ()


@dataclass(frozen=True)
class ServerLimits:
    body_bytes: _PositiveInt = 2**20
    requests_per_second: _PositiveInt = 1000
    runs: _PositiveInt = 1000
    streams: _PositiveInt = 500
    asks: _PositiveInt = 4
    drain_seconds: _NonNegativeInt = 30


_CallerId = Annotated[
    str,
    require(OWNER.__ne__, "is the name of the printed token's caller; choose another"),
    require(_CALLER_ID.fullmatch, "must be named by up to 64 letters, digits and . @ + -"),
]
_Host = Annotated[
    str,
    Validator(str.lower),
    require(HOST.fullmatch, "must be a host's name, such as flows.example.com"),
]


@dataclass(frozen=True)
class ServerSettings:
    callers: Mapping[_CallerId, ServerCaller] = field(default_factory=dict)
    hosts: tuple[_Host, ...] = ()
    limits: ServerLimits = ServerLimits()


_SLOTS_SCHEMA = {weight: {"type": "integer"} for weight in DEFAULT_SLOTS}
_Limits = Annotated[
    Mapping[str, _PositiveInt],
    Validator(DEFAULT_SLOTS.__or__, properties=_SLOTS_SCHEMA, additionalProperties=False),
]
_RoleOrPermissions = Annotated[
    Role, allow_shorthand("permissions", type=["array", "object"], items={"type": "string"})
]
_TemporalOrAddress = Annotated[
    TemporalSettings, allow_shorthand("address", type=["object", "string", "null"])
]
_VERSIONS_SCHEMA = {"type": ["object", "null"], "additionalProperties": {"type": "string"}}
_ROLLOUT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"callers": _VERSIONS_SCHEMA},
    "additionalProperties": {"type": "number"},
}
_Rollout = Annotated[Rollout, Validator(Rollout.parse, "plain", **_ROLLOUT_SCHEMA)]
#: It is part of the id of each run that the schedule starts.
_ScheduleName = Annotated[
    str,
    require(
        lambda name: re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name),
        "must be up to 64 ASCII letters, digits, underscores and hyphens",
    ),
]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Settings:
    """A snapshot of a project's settings. Each field with a default is a section of the file."""

    directory: Path
    #: The process's variables, then those of `.env`, then those that settings define.
    environment: Mapping[str, str]
    secrets: Secrets
    document: Node | None

    model: ModelSettings = ModelSettings()
    smtp: SmtpSettings = SmtpSettings()
    databases: Mapping[str, SecretRef] = field(default_factory=dict)
    allow: AllowSettings = AllowSettings()
    health: HealthSettings = HealthSettings()
    #: The maximum number of concurrent calls by weight.
    limits: _Limits = field(default_factory=DEFAULT_SLOTS.copy)
    mcp: Mapping[_Identifier, McpServer] = field(default_factory=dict)
    roles: Mapping[str, _RoleOrPermissions] = field(default_factory=dict)
    rollouts: Mapping[str, _Rollout] = field(default_factory=dict)
    schedules: Mapping[_ScheduleName, ScheduleSettings] = field(default_factory=dict)
    server: ServerSettings = ServerSettings()
    #: None if runs are local.
    temporal: _TemporalOrAddress | None = None

    def resolve_secret(self, reference: SecretRef) -> str:
        """Substitute the secrets, percent-encoded inside a URL. Raises `NOT_CONFIGURED`."""
        text, in_url = "", False
        for literal, name in zip(reference.literals, reference.secret_names, strict=False):
            secret, in_url = self.secrets.get_value(name), in_url or "://" in literal
            text += literal + (quote(secret, safe="") if in_url else secret)
        text += reference.literals[-1]
        self.secrets.register("", text)
        return text

    def get_role_values(
        self, caller: Caller, field_name: Literal["permissions", "folders", "databases"]
    ) -> list[str] | None:
        """Concatenate a field over the roles of `caller`. Return None if no role sets it."""
        values = [getattr(self.roles.get(name), field_name, None) for name in caller.roles]
        lists = [items for items in values if items is not None]
        return [item for items in lists for item in items] if lists else None

    def list_secret_names(self) -> list[tuple[str, str]]:
        """Return a (section, secret name) pair for each secret that a section refers to."""
        pairs = ((key, n) for key in SECTIONS for n in _iter_secret_names(getattr(self, key)))
        return list(dict.fromkeys(pairs))

    def create_finding(self, location: JsonPath, message: str) -> Finding:
        """Create an error at a setting that conflicts with the project's other files."""
        position = self.document and locate_path(self.document, location)
        line, column = (position.line + 1, position.column + 1) if position else (1, 1)
        return Finding(SETTINGS_FILE, line, column, "error", "wrong-setting", message)


#: The type of each section by its key.
SECTIONS: dict[str, Any] = {
    key: annotation
    for key, annotation in Settings.__annotations__.items()
    if key not in ("directory", "environment", "secrets", "document")
}


def _iter_secret_names(value: object) -> Iterator[str]:
    if isinstance(value, SecretRef):
        yield from value.secret_names
    elif is_dataclass(value):
        yield from _iter_secret_names(vars(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_secret_names(item)
