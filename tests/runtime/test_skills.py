"""Skill declarations, and the executor's handling of each call."""

import asyncio
import threading
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Literal

import pandas
import pytest
from pydantic import BaseModel, Field

from skillway import Context, Engine, OutputPath, Skill, SkillError, Table, UsageError, skill
from skillway.language.findings import Source


@pytest.fixture
def make_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    engines = []

    def create_engine(*skills):
        engines.append(Engine(skills=skills))
        return engines[-1]

    yield create_engine
    for engine in engines:
        engine.close()


def make_source(text):
    return Source("w.yaml", text)


class Size(Enum):
    SMALL = "small"


class Address(BaseModel):
    city: str


@skill(effect="read", domain="tests", timeout="5s")
def format_arguments(
    count: int,
    ratio: float = 1,
    flag: bool = False,
    text: str = "",
    day: date | None = None,
    size: Size = Size.SMALL,
    mode: Literal["a", "b"] = "a",
    address: Address | None = None,
    limit: int = Field(5, le=9),
) -> list[str]:
    """Format the arguments.

    Args:
        count: The item count.
    """
    return [repr(value) for value in (count, ratio, flag, day, size, address, limit)]


def test_signature_is_derived_from_function_which_stays_callable(make_engine):
    signature = make_engine(format_arguments).signature("format_arguments")
    assert (signature.description, signature.timeout) == ("Format the arguments.", 5)
    assert signature.parameters["count"] == {"type": "integer", "description": "The item count."}
    assert signature.input_schema["required"] == ["count"]
    assert format_arguments(1)[0] == "1"


def test_unambiguous_arguments_are_coerced(make_engine):
    arguments = {
        "count": "10",
        "ratio": "1e3",
        "flag": "TRUE",
        "day": "2026-01-02",
        "size": "small",
    }
    outputs = (
        make_engine(format_arguments)
        .run("format_arguments", arguments | {"address": {"city": "Oslo"}})
        .outputs
    )
    assert outputs == [
        "10",
        "1000.0",
        "True",
        "datetime.date(2026, 1, 2)",
        "<Size.SMALL: 'small'>",
        "Address(city='Oslo')",
        "5",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"count": True}, '"count" must be an integer, not true'),
        ({"count": 1.5}, '"count" must be an integer'),
        ({"count": "1,000"}, '"count" must be an integer'),
        ({"ratio": "nan"}, '"ratio" must be a number'),
        ({"flag": "yes"}, '"flag" must be true or false'),
        ({"flag": 1}, '"flag" must be true or false'),
        ({"text": 5}, '"text" must be text'),
        ({"day": 0}, '"day" must be text or null'),
        ({"mode": "c"}, 'must be one of "a", "b"'),
        ({"limit": 10}, "maximum: 9"),
        ({"cuont": 1}, 'did you mean "count"?'),
        ({"address": {"city": "x", "zip": 1}}, '"address.zip" is not a known name'),
    ],
)
def test_invalid_arguments_are_rejected_with_hint(make_engine, arguments, expected_message):
    with pytest.raises(UsageError) as exc_info:
        make_engine(format_arguments).run("format_arguments", {"count": 1} | arguments)
    assert exc_info.value.code == "INVALID_PARAMS"
    assert expected_message in exc_info.value.message


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "declare its effect"),
        ({"effect": "write"}, "effect must be one of"),
        ({"effect": "read", "name": "fetch-sales"}, 'write "fetch_sales"'),
        ({"effect": "read", "timout": 1}, 'did you mean "timeout"'),
        ({"effect": "read", "errors": ["bad"]}, "upper-case"),
        ({"effect": "read", "concurrency": 0}, "from 1"),
    ],
)
def test_invalid_declaration_raises_with_hint(options, expected_message):
    def function(): ...

    with pytest.raises(UsageError, match=expected_message):
        skill(**options)(function)


@pytest.mark.parametrize(
    ("exception", "code"),
    [
        (SkillError("NEED_OCR", "scanned"), "NEED_OCR"),
        (ConnectionRefusedError(), "UNAVAILABLE"),
        (TimeoutError(), "TIMEOUT"),
        (FileNotFoundError(), "FILE_NOT_FOUND"),
        (PermissionError(), "PERMISSION_DENIED"),
        (KeyError("x"), "INTERNAL"),
        (SystemExit(3), "INTERNAL"),
        (StopIteration(), "INTERNAL"),
        (asyncio.CancelledError(), "INTERNAL"),
    ],
)
def test_exceptions_map_to_codes(make_engine, exception, code):
    @skill(effect="read")
    def raise_sync():
        raise exception

    @skill(effect="read")
    async def raise_async():
        raise exception

    engine = make_engine(raise_sync, raise_async)
    assert [engine.run(name).error.code for name in ("raise_sync", "raise_async")] == [code, code]


@pytest.mark.parametrize("return_value", [{"city": 5}, {"town": "x"}, None, {"city": "Atlantis"}])
def test_output_is_validated_against_return_type_and_expect(make_engine, return_value):
    @skill(effect="read", expect=lambda output: output != {"city": "Atlantis"})
    def get_address() -> Address:
        return return_value

    assert make_engine(get_address).run("get_address").error.code == "INVALID_OUTPUT"


@pytest.mark.parametrize("return_value", [float("nan"), object(), [10**5000]], ids=range(3))
def test_output_must_be_json_serializable(make_engine, return_value):
    schema_skill = Skill.from_schema(
        name="invalid", input_schema={}, execute=lambda: return_value, effect="read"
    )
    assert make_engine(schema_skill).run("invalid").error.code == "INVALID_OUTPUT"


def test_skill_from_schema_coerces_and_validates(make_engine):
    async def execute(**arguments):
        return {"sum": arguments["point"]["x"] + 1}

    point = {"type": "object", "properties": {"x": {"type": "integer", "minimum": 0}}}
    inputs = {"properties": {"point": {"$ref": "#/$defs/point"}}, "$defs": {"point": point}}
    outputs = {"type": "object", "properties": {"sum": {"type": "integer", "maximum": 5}}}
    engine = make_engine(
        Skill.from_schema(
            name="add", input_schema=inputs, output_schema=outputs, execute=execute, effect="read"
        )
    )
    assert engine.run("add", {"point": {"x": "1"}}).outputs == {"sum": 2}
    assert engine.run("add", {"point": {"x": 7}}).error.code == "INVALID_OUTPUT"
    with pytest.raises(UsageError, match="minimum"):
        engine.run("add", {"point": {"x": -1}})


def test_skill_class_initializes_lazily_and_shuts_down_with_engine(make_engine):
    events = []

    class PageCounter(Skill):
        effect = "once"

        async def initialize(self):
            events.append("initialize")
            if len(events) == 1:
                raise ConnectionError("not yet")
            self.count = 0

        async def execute(self) -> int:
            self.count += 1
            return self.count

        def health_check(self):
            return self.count < 3

        def shutdown(self):
            events.append("shutdown")

    def get_health_status(engine):
        return next(check.status for check in engine.doctor() if check.subject == "page_counter")

    engine = make_engine(PageCounter)
    assert engine.run("page_counter").error.code == "UNAVAILABLE"
    assert get_health_status(engine) == "ok"
    foreach_workflow = make_source(
        "steps: {a: {foreach: [1, 2, 3], skill: page_counter}}\noutputs: ${{ steps.a | sort }}"
    )
    assert (engine.run(foreach_workflow).outputs, get_health_status(engine)) == (
        [1, 2, 3],
        "problem",
    )
    engine.close()
    assert events == ["initialize", "initialize", "shutdown"]


def test_skill_cannot_mutate_other_steps_values(make_engine):
    @skill(effect="read")
    def mutate_items(items: list) -> int:
        items[0].append(2)
        return len(items[0])

    text = "steps: {a: {value: [[1]]}, b: {foreach: [1, 2], skill: mutate_items, with: {items: '${{ steps.a }}'}}}"
    assert make_engine(mutate_items).run(
        make_source(text + "\noutputs: ${{ steps.a + steps.b }}")
    ).outputs == [[1], 2, 2]


def test_workdir_is_private_and_removed_and_artifact_persists(make_engine, tmp_path):
    @skill(effect="read")
    def write_artifact(ctx: Context) -> list[Path]:
        assert ctx.workdir.stat().st_mode & 0o777 == 0o700
        artifact = ctx.artifact("../../note.txt")
        artifact.write_text("content")
        return [ctx.workdir, artifact]

    result = make_engine(write_artifact).run(
        make_source(
            "steps: {a: {foreach: [1, 2], skill: write_artifact}}\noutputs: ${{ steps.a | flatten }}"
        )
    )
    workdir, artifact = map(Path, result.outputs[:2])
    assert len(set(result.outputs)) == 4
    assert workdir.name.startswith(f"write_artifact-{result.run_id}")
    assert not workdir.exists()
    assert artifact.read_text() == "content"
    assert artifact.is_relative_to(tmp_path.resolve() / ".skillway/files" / result.run_id)


def test_resource_is_created_once_and_closed_with_engine(make_engine):
    events = []

    class Pool:
        def close(self):
            events.append("closed")

    async def connect():
        events.append("created")
        await asyncio.sleep(0)
        return Pool()

    @skill(effect="read")
    async def use_resources(ctx: Context) -> list[int]:
        return [id(await ctx.resource("async", connect)), id(ctx.resource("sync", Pool))]

    engine = make_engine(use_resources)
    foreach_workflow = make_source(
        "steps: {a: {foreach: [1, 2, 3], skill: use_resources}}\noutputs: ${{ steps.a | unique | length }}"
    )
    assert [engine.run(foreach_workflow).outputs for _ in range(2)] == [1, 1]
    engine.close()
    assert events == ["created", "closed", "closed"]


@pytest.mark.parametrize(
    ("options", "max_concurrency"),
    [({"weight": "heavy"}, 2), ({"weight": "medium"}, 4), ({"concurrency": 3}, 3)],
)
def test_concurrency_limits_span_runs_and_queue_time_is_excluded_from_timeout(
    make_engine, options, max_concurrency
):
    running, running_counts, barrier = set(), [], threading.Barrier(max_concurrency)

    @skill(effect="read", **options)
    def track_concurrency(ctx: Context):
        running.add(ctx.idempotency_key)
        running_counts.append(len(running))
        barrier.wait(20)
        running.remove(ctx.idempotency_key)

    async def run_twice(engine):
        runs = (
            engine.arun(
                make_source("steps: {a: {foreach: '${{ range(12) }}', skill: track_concurrency}}")
            )
            for _ in range(2)
        )
        return [result.status for result in await asyncio.gather(*runs)]

    assert (asyncio.run(run_twice(make_engine(track_concurrency))), max(running_counts)) == (
        ["ok", "ok"],
        max_concurrency,
    )


def test_retry_waits_for_timed_out_thread_and_discards_its_result(make_engine):
    events, timed_out = [], threading.Event()

    @skill(effect="idempotent")
    def write_slowly(path: OutputPath) -> int:
        events.append("start")
        if len(events) == 1:
            timed_out.wait(1.5)
        path.write_text(f"attempt {events.count('start')}")
        events.append("end")
        return events.count("start")

    step = "{skill: write_slowly, with: {path: out.txt}, timeout: 1s, retry: {delay: 0}}"
    result = make_engine(write_slowly).run(
        make_source(f"steps: {{a: {step}}}\noutputs: ${{{{ steps.a }}}}")
    )
    assert (result.outputs, events) == (2, ["start", "end", "start", "end"])
    assert Path("out.txt").read_text() == "attempt 2"


def test_async_skill_ignoring_cancellation_does_not_block_run(make_engine):
    @skill(effect="read", timeout=0.05)
    async def ignore_cancellation():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.Event().wait()

    assert make_engine(ignore_cancellation).run("ignore_cancellation").error.code == "TIMEOUT"


def test_output_file_is_replaced_atomically(make_engine, tmp_path):
    @skill(effect="idempotent")
    def append_text(path: OutputPath, text: str) -> Path:
        with path.open("a") as file:
            file.write(text)
        if text == "partial":
            raise OSError("write failed")
        return path

    engine, target = make_engine(append_text), tmp_path.resolve() / "new/out.txt"
    assert engine.run("append_text", {"path": "new/out.txt", "text": "old"}).outputs == str(target)
    assert engine.run("append_text", {"path": target, "text": "partial"}).status == "failed"
    engine.run(
        make_source(
            "steps: {a: {foreach: [x, x, x], skill: append_text, with: {path: new/out.txt, text: x}}}"
        )
    )
    assert (target.read_text(), list(target.parent.iterdir())) == ("oldxxx", [target])


def test_table_parameter_accepts_handle_rows_file_or_dataframe(make_engine, tmp_path):
    class TableOutput(BaseModel):
        table: Table

    @skill(effect="read")
    async def duplicate_rows(table: Table) -> TableOutput:
        return TableOutput(table=pandas.concat([table] * 2))

    engine, long_id = make_engine(duplicate_rows), 2**62 + 1
    handle = engine.run(
        "duplicate_rows", {"table": [{"id": long_id, "mixed": "a"}, {"mixed": 1}]}
    ).outputs["table"]
    second_handle = engine.run("duplicate_rows", {"table": handle}).outputs["table"]
    assert (
        second_handle["columns"],
        second_handle["row_count"],
        len(second_handle["preview"]),
    ) == (["id", "mixed"], 8, 5)
    assert second_handle["preview"][:2] == [
        {"id": long_id, "mixed": "a"},
        {"id": None, "mixed": "1"},
    ]
    (tmp_path / "t.csv").write_text("id,name\n007,a\n")
    for table_input in ("t.csv", pandas.DataFrame({"id": ["007"]})):
        assert (
            engine.run("duplicate_rows", {"table": table_input}).outputs["table"]["preview"][0][
                "id"
            ]
            == "007"
        )
    assert 'did you mean "t.csv"' in engine.run("duplicate_rows", {"table": "tt.csv"}).error.message


def test_async_skill_blocking_past_timeout_fails_with_timeout(make_engine):
    @skill(effect="read", timeout=0.01)
    async def block_loop():
        threading.Event().wait(0.02)

    assert make_engine(block_loop).run("block_loop").error.code == "TIMEOUT"


def test_unwritten_output_file_is_invalid_output(make_engine):
    @skill(effect="idempotent")
    def skip_write(path: OutputPath) -> Path:
        return path

    assert (
        make_engine(skip_write).run("skip_write", {"path": "x.txt"}).error.code == "INVALID_OUTPUT"
    )
