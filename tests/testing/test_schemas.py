import json

import pytest
from jsonschema import Draft7Validator

from random_workflows import RANDOM_SKILLS, write_workflows
from skillway.language.document import node_to_value, parse_document
from skillway.language.findings import FindingCollector, Source
from support import ROOT


def list_errors(schema, text):
    Draft7Validator.check_schema(schema)
    data = node_to_value(parse_document(Source("file", text), FindingCollector()))
    return [error.message for error in Draft7Validator(schema).iter_errors(data)]


def test_schemas_accept_valid_files(sample_project):
    sample_project.write("skills/random.py", RANDOM_SKILLS)
    for seed in range(3):
        write_workflows(sample_project, seed)
    schemas = {True: sample_project.engine.schema("cases"), False: sample_project.engine.schema()}
    for directory in (
        ROOT / "workflows",
        ROOT / "tests/language/valid",
        sample_project.directory / "workflows",
    ):
        for path in directory.glob("*.yaml"):
            assert list_errors(schemas[".test" in path.name], path.read_text()) == [], path


@pytest.mark.parametrize(
    "step",
    [
        "{skill: sum_nubmers}",
        "{skill: sum_numbers}",
        "{skill: sum_numbers, with: {numbers: [1], strat: 1}}",
        "{skill: sum_numbers, with: {numbers: [one]}}",
        "{skill: say, with: {txt: a}}",
        "{skill: echo_value, retries: 2}",
        "{skill: echo_value, fallback: [{skill: sum_numbers@1.0.0, with: {}}]}",
        "{skill: echo_value, undo: {skill: refund}}",
    ],
)
def test_schema_rejects_unknown_skills_and_invalid_arguments(sample_project, step):
    assert list_errors(sample_project.engine.schema(), f"steps: {{a: {step}}}")


def test_init_links_schemas_and_schema_write_refreshes_them(project):
    project.run_cli("init")
    for name in ("workflows/hello.yaml", "workflows/hello.test.yaml", "skillway.yaml"):
        path = project.directory / name
        schema = path.parent / path.read_text().splitlines()[0].partition("$schema=")[2]
        assert (
            list_errors(
                json.loads(schema.read_text()),
                path.read_text() + "\n" + "allow:" * (name == "skillway.yaml"),
            )
            == []
        )
    project.write("workflows/newer.yaml", "steps: {a: {value: 1}}")
    project.run_cli("schema", "--write")
    refreshed = json.loads((project.directory / ".schemas/workflows.json").read_text())
    assert (
        list_errors(refreshed, "steps: {a: {skill: newer}, b: {skill: greet, with: {name: a}}}")
        == []
    )
    assert refreshed == project.run_cli("schema").json
