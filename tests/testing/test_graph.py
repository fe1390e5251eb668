import json
from itertools import combinations
from xml.etree import ElementTree

import pytest

from random_workflows import RANDOM_SKILLS, write_workflows
from support import wait_until

DIAMOND_WORKFLOW = """
    steps:
      end: {needs: [left, right, start], value: 1}
      start: {skill: echo_value}
      left:
        needs: [start]
        skill: fail
        fallback: [{errors: [TIMEOUT], skip: true}, {last_good: 1d}, {value: 1, confidence: low}]
      right:
        needs: [start]
        foreach: [1, 0.5, 1]
        cases:
          - if: item != '"><b>&'
            steps: {inner: {skill: degrade_output, with: {confidence: "${{ item }}"}}}
          - value: 0
    finally: {tidy: {skill: log_name, with: {name: tidy}}}
"""


@pytest.fixture
def diamond_project(sample_project):
    sample_project.write("workflows/diamond.yaml", DIAMOND_WORKFLOW)
    return sample_project


def test_text_format_shows_lanes_branches_and_nested_steps(diamond_project):
    assert diamond_project.run_cli("graph", "diamond").stdout.splitlines() == [
        "diamond",
        "●   start  echo_value",
        "├─╮",
        "● │ left  fail",
        "│ │   ↳ on TIMEOUT: skip (medium)",
        "│ │   ↳ on any error: last_good (medium)",
        "│ │   ↳ on any error: value (low)",
        "│ ● right  cases: steps or value · foreach",
        "│ │   if item != '\"><b>&':",
        "│ │   ● inner  degrade_output",
        "├─╯",
        "●   end  value",
        "finally:",
        "● tidy  log_name",
    ]


def test_mermaid_contains_every_edge_and_escapes_markup(diamond_project):
    lines = [
        line.strip()
        for line in diamond_project.run_cli(
            "graph", "diamond", "--format", "mermaid"
        ).stdout.splitlines()
    ]
    assert {
        "flowchart TD",
        "s_start --> s_end",
        "s_left --> s_end",
        's_left -.->|"TIMEOUT"| s_left_1(["skip (medium)"])',
    } <= set(lines)
    assert "<b>" not in "".join(lines)


def test_run_colours_steps_and_branches_by_worst_loop_item(diamond_project):
    run_id = diamond_project.run("diamond").run_id
    nodes = {
        node["path"]: node for node in diamond_project.engine.graph(run=run_id).to_dict()["nodes"]
    }
    assert {path: node["shade"] for path, node in nodes.items()} == {
        "start": "full",
        "left": "low",
        "right": "medium",
        "right/inner": "medium",
        "end": "full",
        "tidy": "full",
    }
    assert [branch["status"] for branch in nodes["left"]["branches"]] == [
        None,
        "failed",
        "answered",
    ]
    assert diamond_project.run_cli("graph", "--run", run_id, "-o", "run.svg").status == 0
    svg = ElementTree.parse(diamond_project.directory / "run.svg")
    assert "degraded, low" in svg.find(".//{*}g[@data-step='left']").itertext()
    assert svg.find(".//{*}b") is None
    assert (
        "class s_left,s_left_3 low" in diamond_project.engine.graph("diamond", run=run_id).mermaid()
    )


def test_run_in_another_process_shows_running_and_waiting_steps(sample_project):
    sample_project.write(
        "workflows/w.yaml",
        """
        steps:
          group: {steps: {first: {value: 1}, slow: {needs: [first], skill: block_until_logged, with: {name: slow}}}}
          ask: {approval: Go?, value: 1}
          last: {needs: [group], value: 1}
        """,
    )
    sample_project.start("run", "w", "--run-id", "live")
    wait_until(sample_project.read_calls)
    statuses = {
        node["path"]: node["status"]
        for node in sample_project.engine.graph(run="live").to_dict()["nodes"]
    }
    assert statuses == {
        "group": "running",
        "group/first": "ok",
        "group/slow": "running",
        "ask": "waiting",
        "last": "not_run",
    }


def assert_valid_layout(layout):
    nodes = {node["path"]: node for node in layout["nodes"]}
    for node in nodes.values():
        parent = nodes.get(node["parent"], layout | {"x": 0, "y": 0})
        for start, size in (("x", "width"), ("y", "height")):
            assert (
                parent[start]
                < node[start]
                < node[start] + node[size]
                < parent[start] + parent[size]
            )
    for a, b in combinations(nodes.values(), 2):
        is_disjoint = any(
            a[p] + a[s] <= b[p] or b[p] + b[s] <= a[p] for p, s in (("x", "width"), ("y", "height"))
        )
        assert is_disjoint or a["parent"] != b["parent"]


@pytest.mark.parametrize("seed", range(10))
def test_boxes_do_not_overlap_and_are_inside_their_parent(project, seed):
    project.write("skills/random.py", RANDOM_SKILLS)
    assert_valid_layout(project.engine.graph(write_workflows(project, seed)).to_dict())


def test_wide_layer_renders_as_column_and_list(project):
    steps = {f"s{n}": {"value": n} for n in range(200)}
    project.write(
        "workflows/w.yaml",
        json.dumps({"steps": steps | {"all": {"needs": list(steps), "value": 0}}}),
    )
    diagram = project.engine.graph("w")
    assert_valid_layout(diagram.to_dict())
    assert diagram.to_dict()["width"] < 1000
    assert diagram.text().endswith("● all  value  after s0, s1, s10, s100, s101, 195 more")
