"""Validation and reloading of the typed settings."""

import subprocess
import sys

import pytest

from skillway import UsageError
from skillway.settings.loading import load_settings


def test_errors_in_all_sections_are_reported_together(project):
    text = "databses: {}\nlimits: {lite: 1}\nhealth: {probe_every: 0}\nmcp: {a: {url: x, cwd: b}}"
    project.write("skillway.yaml", text)
    with pytest.raises(UsageError) as raised:
        load_settings(project.directory)
    assert [finding.line for finding in raised.value.findings] == [1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    "text", ["roles: {a: {folders: }}", "temporal: {tls: }", "limits: {heavy: true}"]
)
def test_null_and_boolean_scalars_are_not_coerced(project, text):
    project.write("skillway.yaml", text)
    with pytest.raises(UsageError, match="must be"):
        load_settings(project.directory)


def test_shorthands_are_expanded_and_numeric_text_is_preserved(project):
    text = """
        temporal: localhost:7233
        roles: {clerk: [1.10]}
        server: {callers: {ci: {token: 1234567890.1234567890}}, limits: }
        health: {probe_every: 2m}
    """
    project.write("skillway.yaml", text)
    settings = load_settings(project.directory)
    assert settings.resolve_secret(settings.temporal.address) == "localhost:7233"
    assert settings.roles["clerk"].permissions == ("1.10",)
    assert settings.resolve_secret(settings.server.callers["ci"].token) == "1234567890.1234567890"
    assert (settings.server.limits.runs, settings.health.probe_every) == (1000, 120)


def test_settings_before_and_after_reload_mask_the_same_secrets(project):
    project.write(".env", "API_TOKEN=First-Token-1")
    old = load_settings(project.directory)
    project.write(".env", "API_TOKEN=Second-Token-2")
    new = load_settings(project.directory, old)
    assert old.environment["API_TOKEN"] == "First-Token-1"
    for settings in (old, new):
        assert settings.secrets.mask_data("First-Token-1 Second-Token-2") == "*** ***"


def test_file_without_sections_does_not_import_pydantic(project):
    project.write("skillway.yaml", "# databases: {}")
    script = "import sys, skillway; skillway.Engine(); assert 'pydantic' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=project.directory, check=True)
