"""Calling a skill's function with JSON arguments and a JSON output, in any process."""

from __future__ import annotations

import asyncio
import inspect
from functools import partial
from typing import Any

from skillway.authoring.skill import Skill, SkillDeclaration
from skillway.common.coercion import SchemaMismatchError
from skillway.common.errors import SkillError
from skillway.common.threads import DaemonThreadPool
from skillway.common.values import JsonObject, encode_json
from skillway.executor.call_context import CallContext
from skillway.executor.errors import CallError, to_call_error
from skillway.executor.guards import get_guarded_parameters, map_guarded
from skillway.executor.resources import call_without_blocking


class Invoker:
    """One skill, ready to be called, with its lifecycle."""

    def __init__(self, declaration: SkillDeclaration, threads: DaemonThreadPool) -> None:
        signature, binding, owner = declaration.signature, declaration.binding, declaration.owner
        self.declaration, self._binding, self._threads = declaration, binding, threads
        self.guarded_parameters = get_guarded_parameters(signature)
        self._takes_tables = '"table"' in encode_json(list(self.guarded_parameters.values()))
        self._takes_json = not (
            binding.converters or binding.default_factories or binding.context_parameter
        )
        self._instance = owner if isinstance(owner, Skill) else None
        self.has_state, self.is_ready = self._instance is not None, self._instance is None
        self.has_health_check = (
            isinstance(owner, Skill) and type(owner).health_check is not Skill.health_check
        )
        needs_admission = self.guarded_parameters or signature.concurrency
        #: Whether a call of it needs only the permit of its weight.
        self.is_simple = not (needs_admission or self.has_state or signature.isolation)
        self._initialization_lock = asyncio.Lock()

    async def initialize(self) -> None:
        async with self._initialization_lock:
            if self._instance and not self.is_ready:
                await call_without_blocking(self._instance.initialize)
                self.is_ready = True

    async def shutdown(self) -> None:
        if self._instance and self.is_ready:
            self.is_ready = False
            await call_without_blocking(self._instance.shutdown)

    async def is_healthy(self) -> bool:
        await self.initialize()
        instance = self._instance
        return not instance or await call_without_blocking(instance.health_check) is not False

    async def invoke(self, arguments: JsonObject, context: CallContext) -> Any:
        """Raises SkillError if the call had no effect, and any other exception if it may have."""
        if self.declaration.is_async and not self._takes_tables:
            keywords = arguments if self._takes_json else self._build_arguments(arguments, context)
            return_value = self.declaration.function(**keywords)
        else:
            invoke = partial(self._invoke_blocking, arguments, context)
            return_value = await self._threads.run_in_thread(invoke)
            if not inspect.isawaitable(return_value):
                return return_value
        return self._validate_output(await return_value, context)

    def _invoke_blocking(self, arguments: JsonObject, context: CallContext) -> Any:
        try:
            return_value = self.declaration.function(**self._build_arguments(arguments, context))
            if inspect.isawaitable(return_value):
                return return_value
            return self._validate_output(return_value, context)
        except BaseException as error:
            # A future cannot carry StopIteration, and asyncio lets SystemExit end its loop.
            raise to_call_error(error) from None

    def _build_arguments(self, arguments: JsonObject, context: CallContext) -> dict[str, Any]:
        try:
            if self._takes_tables:
                for name in self.guarded_parameters.keys() & arguments.keys():
                    schema = self.guarded_parameters[name]
                    arguments[name] = map_guarded(schema, arguments[name], _load_table)
            arguments = self._binding.build_arguments(arguments)
        except SchemaMismatchError as mismatch:
            message = f"wrong arguments for {self.declaration.name}: {mismatch}"
            raise SkillError("INVALID_PARAMS", message) from None
        except Exception as error:
            call_error = to_call_error(error)
            raise SkillError(call_error.code, call_error.message) from None
        if self._binding.context_parameter:
            arguments[self._binding.context_parameter] = context
        return arguments

    def _validate_output(self, return_value: Any, context: CallContext) -> Any:
        name, expect = self.declaration.name, self.declaration.expect
        try:
            output = self._binding.serialize_output(return_value, context.store_table)
        except ValueError as error:
            reason = str(error)
            if isinstance(error, SchemaMismatchError):
                reason = error.format_message("the output")
            raise CallError("INVALID_OUTPUT", f"{name} returned a wrong output: {reason}") from None
        try:
            is_valid = expect(return_value) if expect else None
        except Exception as error:
            reason = error.message if isinstance(error, SkillError) else repr(error)
            raise CallError("INVALID_OUTPUT", f"{name} failed its own check: {reason}") from None
        if is_valid is not None and not is_valid:
            raise CallError("INVALID_OUTPUT", f"the output of {name} failed its own check")
        return output


def _load_table(guard: str, value: Any) -> Any:
    if guard != "table":
        return value
    from skillway.executor.tables import load_table

    return load_table(value)
