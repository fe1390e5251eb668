"""Long runs that are split into child workflows (parts), and replay of their histories."""

import asyncio
import os

import pytest

from fleet import replay_histories
from random_workflows import RANDOM_SKILLS, resolve_waits, summarize_run, write_workflows
from skillway import Engine
from support import wait_until


def replay_project_histories(project):
    histories = [
        {"workflow_id": history.workflow_id, **history.to_json_dict()}
        for history in project.fetch_histories()
    ]
    return replay_histories(histories, project.directory)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PART_SEEDS", 4))))
def test_multi_part_run_matches_local_run_and_replays(project, monkeypatch, seed):
    project.write("skills/random.py", RANDOM_SKILLS)
    project.write("skillway.yaml", "temporal: {events_per_part: 12}")
    name = write_workflows(project, seed)
    temporal_summary = summarize_run(project, resolve_waits(project, project.run(name)))
    failures = replay_project_histories(project)
    assert (set(failures), len(failures) > 1) == ({None}, True)

    project.write("skillway.yaml", "")
    monkeypatch.delenv("SKILLWAY_TEMPORAL")
    project.starts_worker = False
    project.reopen()
    assert temporal_summary == summarize_run(project, resolve_waits(project, project.run(name)))


def test_long_loop_is_split_into_child_workflows_despite_a_blocked_call(sample_project):
    sample_project.write("skillway.yaml", "temporal: {events_per_part: 300}")
    result = sample_project.run("""
        steps:
          each: {foreach: "${{ range(200) }}", skill: echo_value, with: {value: {z: "${{ item }}", a: 0}}}
          end: {needs: [each], skill: log_name, with: {name: end}}
          slow: {skill: block_until_logged, with: {name: slow, until: end}}
          more: {needs: [slow], foreach: "${{ range(200) }}", skill: echo_value}
        outputs: ${{ steps.each | map(attribute="value") | list }}
        """)
    assert [list(item.items()) for item in result.outputs] == [
        [("z", n), ("a", 0)] for n in range(200)
    ]
    assert (
        sum(event["event"] == "call" for event in sample_project.engine.timeline(result.run_id))
        == 402
    )
    failures = replay_project_histories(sample_project)
    assert (set(failures), len(failures) > 2) == ({None}, True)


def test_timeout_carries_over_between_parts(sample_project):
    sample_project.write("skillway.yaml", "temporal: {events_per_part: 10}")
    endless_loop = (
        "timeout: 1500ms\nsteps: {a: {repeat: {until: false, max: 100000}, skill: echo_value}}"
    )
    assert sample_project.run(endless_loop).error.code == "TIMEOUT"


def test_later_part_reports_its_steps_and_undoes_earlier_parts(sample_project):
    sample_project.write("skillway.yaml", "temporal: {events_per_part: 10}")
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          pay: {skill: charge, with: {name: pay}, undo: {skill: refund, with: {name: pay}}}
          rounds: {needs: [pay], repeat: {until: index == 3, max: 4}, skill: echo_value}
          slow: {needs: [rounds], skill: block_until_logged, with: {name: slow}}
        """,
    )
    run_id = asyncio.run(sample_project.engine.astart("w")).run_id
    wait_until(lambda: "slow" in sample_project.read_calls())
    with Engine(sample_project.directory) as other_engine:
        assert [step.status for step in other_engine.result(run_id).steps.values()] == [
            "ok",
            "ok",
            "running",
        ]
        assert other_engine.cancel(run_id).status == "cancelled"
    assert sample_project.read_calls() == ["pay", "slow", "undo pay"]
