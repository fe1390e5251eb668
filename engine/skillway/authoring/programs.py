"""Declaring a command-line program as a skill."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import functools
import inspect
import os
import re
import shutil
import signal
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import make_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from skillway.authoring.context import Context
from skillway.authoring.options import SkillOptions
from skillway.authoring.signature import Effect
from skillway.authoring.skill import skill
from skillway.authoring.types import OutputPath
from skillway.common.decoding import decode_text
from skillway.common.errors import SkillError, UsageError, suggest_name

#: Arguments, and groups of arguments that are passed together or omitted together.
Command: TypeAlias = Sequence[str | Sequence[str]]

MAX_OUTPUT_BYTES = 10_000_000
_STDERR_TAIL_BYTES = 2000
#: The environment variables that a program inherits, besides those that the skill declares.
_INHERITED_VARIABLE = re.compile(r"PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|SSL_CERT_(FILE|DIR)")
_PLACEHOLDER = re.compile(r"(?<!\{)\{([A-Za-z_]\w*)\}")
_ESCAPED = re.compile(r"\{(\{[A-Za-z_]\w*\})\}")
_OPTION_NAME_PLACEHOLDER = re.compile(r"-(-[\w-]*)?\{")
_SHELL_SCRIPT = re.compile(r"(.*/)?(ba|da|k|z)?sh\0(.*\0)?-\w*c\0(?P<script>[^\0]*)", re.DOTALL)
#: Besides "-", programs treat "+" as a command prefix and "@" as a file of options.
_OPTION_PREFIXES = ("-", "+", "@")


def program(
    command: Command,
    *,
    effect: Effect,
    stdin: str | None = None,
    exit_codes: Mapping[int, str | None] | None = None,
    **options: Unpack[SkillOptions],
) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Declare a program as a skill, using a stub function with only parameters and a docstring.

    The skill returns `output` (the program's stdout), `exit_status`, and each `OutputPath`.

    Args:
        command: The program and its arguments, in which `{name}` is a parameter's placeholder.
        stdin: The string parameter to write to the program's standard input.
        exit_codes: The error code for each exit status, or None for one that means success.
    """
    codes: dict[int, str | None] = {0: None, **(exit_codes or {})}
    errors = [*options.get("errors", ()), *filter(None, codes.values()), "PROGRAM_FAILED"]
    options["errors"] = list(dict.fromkeys(errors))

    def decorator(stub: Callable[..., None]) -> Callable[..., Any]:
        signature = inspect.signature(stub)
        if error_message := _validate_command(command, stdin, list(signature.parameters)):
            raise UsageError(f'skill "{stub.__name__}": {error_message}', "INVALID_SKILL")
        hints = typing.get_type_hints(stub, include_extras=True)
        output_paths = {k: v for k, v in hints.items() if v in (OutputPath, OutputPath | None)}
        result_fields = [("output", str), ("exit_status", int), *output_paths.items()]
        result_type = make_dataclass("Ran", result_fields)
        find_executable = functools.partial(_find_executable, str(command[0]), stub)

        @functools.wraps(stub)
        async def execute(_context: Context, **arguments: Any) -> Any:
            bound = signature.bind(**arguments)
            bound.apply_defaults()
            values = bound.arguments
            argv = [find_executable(), *_render_arguments(command[1:], values)]
            stdin_data = "".join(_stringify_value(stdin, values[stdin])) if stdin else ""
            run = await _Subprocess.run_to_exit(argv, stdin_data.encode(), _context)
            run.raise_for_failure(codes, effect)
            output, is_escaped = _decode_output(bytes(run.stdout))
            if is_escaped:
                # Failing here would hide that the program succeeded.
                _context.degrade("high", r"Undecodable bytes in the output are escaped as \xNN.")
            return result_type(output, run.status, *(values[name] for name in output_paths))

        context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [context, *signature.parameters.values()]
        execute.__dict__["__signature__"] = signature.replace(parameters=parameters)
        execute.__annotations__ = hints | {"_context": Context, "return": result_type}
        defaults: SkillOptions = {"preflight": find_executable}
        return skill(effect=effect, **defaults | options)(execute)

    return decorator


def _group_arguments(command: Command) -> list[Sequence[Any]]:
    return [item if isinstance(item, list | tuple) else [item] for item in command]


def _validate_command(command: Command, stdin: str | None, parameters: list[str]) -> str | None:
    if isinstance(command, str) or not command or not isinstance(command[0], str):
        return 'command must be a list of arguments, such as ["wc", "-l", "{path}"]'
    argv = [argument for group in _group_arguments(command) for argument in group]
    if not all(isinstance(argument, str) for argument in argv):
        return "each argument in command must be a string; put numbers in quotes"
    if _PLACEHOLDER.search(argv[0]):
        return "a parameter cannot choose the program"
    for argument in filter(_OPTION_NAME_PLACEHOLDER.match, argv):
        return f'"{argument}" would let a value choose an option; write "--option={{name}}"'
    if (shell := _SHELL_SCRIPT.match("\0".join(argv))) and _PLACEHOLDER.search(shell["script"]):
        return 'a value cannot be part of a shell script; pass it after the script, as "$1"'
    placeholders = [*_PLACEHOLDER.findall(" ".join(argv)), *filter(None, [stdin])]
    for name in placeholders:
        if name not in parameters:
            return f'it has no parameter "{name}"{suggest_name(name, parameters)}'
    for name in parameters:
        if name not in placeholders:
            return f'the command does not use "{name}"; add "{{{name}}}" to it'
    return None


def _find_executable(name: str, stub: Callable[..., None]) -> str:
    """Resolve a bare `name` on PATH, and a relative path against the stub's directory."""
    command_path = str(Path(inspect.getfile(stub)).parent / name) if os.sep in name else name
    if executable := shutil.which(command_path):
        return str(Path(executable).absolute())
    hint = "check that it exists and is executable" if os.sep in name else "install it on PATH"
    raise SkillError(
        "NOT_CONFIGURED", f'{stub.__name__} needs the program "{command_path}"; {hint}'
    )


def _render_arguments(arguments: Command, values: Mapping[str, Any]) -> list[str]:
    argv: list[str] = []
    options_have_ended = False
    for group in _group_arguments(arguments):
        group_values = [values[name] for name in _PLACEHOLDER.findall(" ".join(group))]
        if any(value is None or value is False or value == [] for value in group_values):
            continue
        for template in group:
            rendered = _render_argument(template, values)
            if not options_have_ended:
                _check_option_injection(template, rendered)
            options_have_ended |= template == "--"
            argv += rendered
    return argv


def _render_argument(template: str, values: Mapping[str, Any]) -> list[str]:
    """Expand to one argument per list item, or to none for a lone boolean placeholder."""
    if (match := _PLACEHOLDER.fullmatch(template)) and values[match[1]] is True:
        return []
    argv = [""]
    for index, segment in enumerate(_PLACEHOLDER.split(template)):
        if index % 2:  # `split` puts the placeholders' names at the odd indexes.
            suffixes = _stringify_value(segment, values[segment])
        else:
            suffixes = [_ESCAPED.sub(r"\1", segment)]
        argv = [argument + suffix for argument in argv for suffix in suffixes]
    return argv


def _stringify_value(name: str, value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for item in value for text in _stringify_value(name, item)]
    text = "" if value is None else str(value.value if isinstance(value, Enum) else value)
    if "\0" in text or isinstance(value, dict) or hasattr(value, "columns"):
        raise SkillError("INVALID_PARAMS", f'"{name}" cannot be passed as a string argument')
    return [text]


def _check_option_injection(template: str, argv: list[str]) -> None:
    if not (placeholder := _PLACEHOLDER.search(template)):
        return
    prefix = template[: placeholder.start()]
    for argument in argv:
        if not prefix and argument.startswith(_OPTION_PREFIXES):
            error_message = f'start with "{argument[0]}": the program would parse it as an option'
        elif argument == prefix and re.fullmatch(r"-\w+", prefix):
            error_message = "be empty: the program would consume the next argument instead"
        else:
            continue
        raise SkillError("INVALID_PARAMS", f'"{placeholder[1]}" cannot {error_message}')


def _decode_output(data: bytes) -> tuple[str, bool]:
    """Return the text, and whether undecodable bytes had to be escaped."""
    try:
        return decode_text(data), False
    except SkillError:
        return data.decode(errors="backslashreplace"), True


class _Subprocess(asyncio.SubprocessProtocol):
    """A subprocess in a separate process group, which is killed when the subprocess exits."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._stderr_tail = b""
        self._finished = asyncio.Event()
        self.stdout = bytearray()
        self.status = 0

    @classmethod
    async def run_to_exit(cls, argv: list[str], stdin_data: bytes, context: Context) -> _Subprocess:
        protocol = cls(Path(argv[0]).name)
        inherited = {k: v for k, v in os.environ.items() if _INHERITED_VARIABLE.fullmatch(k)}
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: protocol,
                *argv,
                cwd=context.workdir,
                env=inherited | dict(context.env),
                start_new_session=True,
            )
        except OSError as error:
            code = "TOO_LARGE" if error.errno == errno.E2BIG else "NOT_CONFIGURED"
            raise SkillError(code, f"{protocol._name} could not start: {error.strerror}") from None
        try:
            pipe = typing.cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            pipe.write(stdin_data)
            pipe.close()
            await protocol._finished.wait()
        finally:
            if transport.get_returncode() is None:
                protocol._kill_group()
            transport.close()
        return protocol

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = typing.cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]
            return
        self.stdout += data
        if len(self.stdout) > MAX_OUTPUT_BYTES:
            self._finished.set()

    def process_exited(self) -> None:
        self.status = self._transport.get_returncode() or 0
        self._kill_group()

    def connection_lost(self, exc: Exception | None) -> None:
        self._finished.set()

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def raise_for_failure(self, codes: Mapping[int, str | None], effect: Effect) -> None:
        if len(self.stdout) > MAX_OUTPUT_BYTES:
            code, is_declared = "TOO_LARGE", False
            message = f"{self._name} printed more than {MAX_OUTPUT_BYTES:,} bytes"
        elif failure := codes.get(self.status, "PROGRAM_FAILED"):
            code, is_declared, message = failure, self.status in codes, self._describe_exit()
        else:
            return
        # A SkillError would assert that there was no side effect, which only the author can know.
        if effect == "once" and not is_declared:
            raise ChildProcessError(message)
        raise SkillError(code, message)

    def _describe_exit(self) -> str:
        stderr = self._stderr_tail
        if len(self._stderr_tail) == _STDERR_TAIL_BYTES:
            # Truncation may have left a partial secret, which masking would miss.
            stderr = stderr.partition(b"\n")[2]
        outcome = f"exited with status {self.status}"
        if self.status < 0:
            outcome = f"was killed by signal {-self.status}"
        return f"{self._name} {outcome}: {_decode_output(stderr)[0].strip()}".removesuffix(": ")
