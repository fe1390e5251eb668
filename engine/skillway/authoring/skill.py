"""The three ways to declare a skill: a decorated function, a class, or a JSON Schema."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar, Unpack

from skillway.authoring.binding import Binding, bind_function
from skillway.authoring.options import OPTION_NAMES, SkillOptions, validate_options
from skillway.authoring.signature import DEFAULT_VERSION, Effect, Signature
from skillway.common.errors import UsageError, find_closest_name
from skillway.common.schemas import Schema, find_schema_error

F = TypeVar("F", bound=Callable[..., Any])


class Skill:
    """A skill with state. Subclass it, set options as class attributes, and define `execute`.

    `execute` is declared like a skill function. It and the three hooks may be sync or async.
    """

    execute: Callable[..., Any]

    def initialize(self) -> Any:
        """Called before the first call. If it raises, that call fails and the next tries again."""

    def shutdown(self) -> Any:
        """Called when the engine closes, if `initialize` succeeded."""

    def health_check(self) -> Any:
        """Return false, or raise, if the skill is unhealthy."""
        return True

    @staticmethod
    def from_schema(
        *,
        input_schema: Schema,
        execute: Callable[..., Any],
        effect: Effect,
        output_schema: Schema | None = None,
        **options: Unpack[SkillOptions],
    ) -> Skill:
        """Declare a skill by JSON Schemas. `execute` receives keyword arguments."""
        instance = Skill()
        instance.execute = execute
        all_options = {"name": "", "effect": effect, **options}
        schemas = (input_schema, output_schema or {})
        instance.__dict__["__skill__"] = SkillDeclaration(instance, all_options, schemas)
        return instance


class SkillDeclaration:
    """The uniform representation of a function, class or schema skill.

    Options are validated eagerly. Schemas are built lazily, since most runs need few skills.
    """

    def __init__(
        self,
        owner: Skill | Callable[..., Any],
        options: Mapping[str, Any],
        schemas: tuple[Schema, Schema] | None = None,
    ) -> None:
        self.owner = owner
        self.function = owner.execute if isinstance(owner, Skill) else owner
        self.name = str(options["name"])
        self.raw_options = options
        self._schemas = schemas
        try:
            self._options = validate_options(options)
        except (ValueError, TypeError) as error:
            raise self._make_error(error) from None
        self.expect: Callable[[Any], object] | None = self._options.pop("expect", None)
        self.preflight: Callable[..., object] | None = self._options.pop("preflight", None)
        self.version: str = self._options.get("version", DEFAULT_VERSION)
        self.aliases: tuple[str, ...] = self._options.get("aliases", ())
        self.is_async = inspect.iscoroutinefunction(self.function)

    @property
    def location(self) -> tuple[str, int]:
        """The file and line of the skill's code."""
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else ("<python>", 1)

    def _make_error(self, cause: object) -> UsageError:
        return UsageError(f'skill "{self.name}": {cause}', "INVALID_SKILL")

    @cached_property
    def binding(self) -> Binding:
        if self._schemas is not None:
            for schema in self._schemas:
                if schema_error := find_schema_error(schema):
                    raise self._make_error(f"its JSON Schema is invalid: {schema_error[1]}")
            input_schema, output_schema = self._schemas
            return Binding(
                {"type": "object", "additionalProperties": False} | input_schema, output_schema
            )
        docstring = self.function.__doc__
        if isinstance(self.owner, Skill):
            docstring = f"{type(self.owner).__doc__ or ''}\n\n{inspect.cleandoc(docstring or '')}"
        try:
            return bind_function(self.function, docstring)
        except (TypeError, NameError, ValueError, AttributeError, SyntaxError) as error:
            raise self._make_error(error) from None

    @cached_property
    def signature(self) -> Signature:
        binding = self.binding
        defaults: dict[str, Any] = {
            "description": binding.description,
            "model_written": self.name[:4] == "llm_",
        }
        return Signature(
            input_schema=binding.input_schema,
            output_schema=binding.output_schema,
            **defaults | self._options,
        )

    def __getstate__(self) -> dict[str, Any]:
        # Validators cannot be pickled; an isolated process builds its own.
        return {k: v for k, v in vars(self).items() if k not in ("binding", "signature")}


def skill(
    function: Any = None, /, *, effect: Effect | None = None, **options: Unpack[SkillOptions]
) -> Callable[[F], F]:
    """Declare a function as a skill. The function remains directly callable.

    Args:
        effect: Required: `read`, `idempotent` or `once`.
    """

    def decorate(function: F) -> F:
        all_options = {"name": function.__name__, "effect": effect, **options}
        function.__dict__["__skill__"] = SkillDeclaration(function, all_options)
        return function

    if isinstance(function, str):
        raise UsageError(f'name the effect: @skill(effect="{function}")', "INVALID_SKILL")
    # A bare `@skill` lacks `effect`, which `decorate` reports.
    return decorate if function is None else decorate(function)


def is_skill(candidate: object) -> bool:
    """Return whether `candidate` is a skill function, a Skill or a concrete Skill subclass."""
    if isinstance(candidate, type):
        is_subclass = issubclass(candidate, Skill)
        has_attributes = [is_subclass and hasattr(candidate, key) for key in ("effect", "execute")]
        # A class with only one of the two is either a base class or an error to report.
        return all(has_attributes) or (any(has_attributes) and not candidate.__subclasses__())
    if inspect.isfunction(candidate) or inspect.ismethod(candidate):
        return "__skill__" in candidate.__dict__
    return isinstance(candidate, Skill)


def get_declaration(candidate: Any) -> SkillDeclaration:
    """Return the declaration of a skill function, instance or class. A class is instantiated."""
    if not is_skill(candidate):
        name = getattr(candidate, "__name__", repr(candidate))
        raise UsageError(f'{name} is not a skill; add @skill(effect="…") to it', "INVALID_SKILL")
    if isinstance(candidate, type):
        candidate = _instantiate_skill(candidate)
    declaration: SkillDeclaration | None = candidate.__dict__.get("__skill__")
    if declaration is None:
        options = {key: getattr(candidate, key) for key in OPTION_NAMES if hasattr(candidate, key)}
        return SkillDeclaration(
            candidate, {"name": to_snake_case(type(candidate).__name__)} | options
        )
    if isinstance(candidate, Skill) or declaration.function is candidate:
        return declaration
    # Call the bound method or the outer decorator's wrapper, not the undecorated function.
    return SkillDeclaration(candidate, declaration.raw_options)


def _instantiate_skill(skill_class: type) -> Any:
    error_message = None if hasattr(skill_class, "execute") else 'it has no method "execute"'
    for name, value in vars(skill_class).items():
        if name in OPTION_NAMES or name.startswith("_") or callable(value):
            continue
        if (closest := find_closest_name(name, OPTION_NAMES, 0.9)) and not hasattr(
            skill_class, closest
        ):
            error_message = f'there is no option "{name}"; did you mean "{closest}"?'
    try:
        inspect.signature(skill_class).bind()
    except TypeError:
        error_message = (
            "its constructor needs arguments; make an instance of it, or set up in initialize"
        )
    if error_message:
        raise UsageError(f"class {skill_class.__name__}: {error_message}", "INVALID_SKILL")
    return skill_class()


def to_snake_case(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()
