import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest

from support import CLI_COMMAND

SKILLS = '''
    from pathlib import Path
    from skillway import SkillError, skill

    @skill(effect="read", domain="shop")
    def takings(day: str) -> int:
        """Fetch a day's takings."""
        if day != "monday":
            raise SkillError("UNAVAILABLE", "the till is off")
        return 120

    @skill(effect="once")
    def announce(text: str) -> None:
        """Tell everyone."""
        Path(__file__).with_suffix(".txt").write_text(text)

    @skill(effect="read", permissions=["payroll"])
    def salaries() -> int:
        """Fetch the salaries."""
        return 9
'''
WORKFLOW = """
    description: The takings, or a guess.
    steps:
      fetch:
        skill: takings
        with: {day: sunday}
        fallback:
          - {value: 100, confidence: low, note: This is last year's figure.}
    outputs:
      total: ${{ steps.fetch }}
"""


def make_call_message(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call_0", "type": "function", "function": function}]}


def make_text_message(content):
    return {"content": content if isinstance(content, str) else json.dumps(content)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        message = self.server.replies.pop(0)
        choice = {"message": message, "delta": message, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 10}})
        self.send_response(200)
        if request.get("stream"):
            self.send_header("content-type", "text/event-stream")
            body = f"data: {body}\n\ndata: [DONE]\n\n"
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(project):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base_url = f"http://127.0.0.1:{server.server_port}/v1"
        project.write("skillway.yaml", f"model: {{name: small, base_url: '{base_url}'}}")
        project.write("skills/shop.py", SKILLS)
        project.write("workflows/estimate.yaml", WORKFLOW)
        yield server
        server.shutdown()


def test_find_needs_no_model(project):
    project.write("skills/shop.py", SKILLS)
    assert project.run_cli("find", "monday's", "takings", "--json").json[0]["name"] == "takings"
    assert 'did you mean "shop"' in project.run_cli("find", "x", "--domain", "shops").stderr


def test_ask_without_model_names_missing_setting(project):
    process = project.run_cli("ask", "hello", "--json")
    assert (process.status, process.json["error"]["code"]) == (2, "NOT_CONFIGURED")
    assert "SKILLWAY_MODEL" in process.stderr


@pytest.mark.parametrize(
    ("tool_call", "exit_status", "status", "tag", "suffix"),
    [
        (
            make_call_message("estimate"),
            3,
            "degraded",
            "low",
            "[low confidence] This is last year's figure.",
        ),
        (
            make_call_message("takings", day="sunday"),
            1,
            "failed",
            "none",
            "the till is off (UNAVAILABLE)",
        ),
    ],
)
def test_ask_uses_same_exit_status_as_run(
    project, server, tool_call, exit_status, status, tag, suffix
):
    server.replies += [tool_call, make_text_message("All is well.")]
    process = project.run_cli("ask", "How were the takings?", "--json")
    reply = process.json
    assert (process.status, reply["status"], reply["tag"]) == (exit_status, status, tag)
    assert reply["text"].endswith(suffix)
    assert [result["status"] for result in reply["results"]] == [status]


def test_pending_effect_prints_approve_command(project, server):
    server.replies += [make_call_message("announce", text="Closed")]
    process = project.run_cli("ask", "Announce that we are closed")
    assert process.status == 4
    assert "skillway approve " in process.stderr
    assert not (project.directory / "skills/shop.txt").exists()


def test_conversation_id_appears_in_log_and_replay(project, server):
    server.replies += [
        make_call_message("salaries"),
        make_call_message("takings", day="monday"),
        make_text_message("120."),
    ]
    options = ("--conversation", "talk", "--log", "log.jsonl")
    process = project.run_cli("ask", "The salaries, or else the takings?", *options)
    assert (process.status, process.stdout) == (0, "120.\n")
    assert "salaries" not in json.dumps(server.requests[0]["tools"])
    lines = [
        json.loads(line) for line in (project.directory / "log.jsonl").read_text().splitlines()
    ]
    assert {line["conversation"] for line in lines} == {"talk"}
    assert {"run_id" in line for line in lines} == {True, False}

    assert project.run_cli("conversations", "--json").json[0]["id"] == "talk"
    replayed = project.run_cli("conversations", "replay", "talk").stdout
    assert 'decision at fault: {"code":"UNKNOWN_SKILL"' in replayed
    assert "ok; 30 + 0 tokens" in replayed


def test_ask_prints_plan_before_running_it(project, server):
    server.replies += [
        make_call_message("plan-workflow", goal="Fetch monday's takings"),
        make_text_message({"steps": [{"task": "fetch the takings", "skill": "takings"}]}),
        make_text_message({"day": "monday"}),
        make_text_message("120."),
    ]
    process = project.run_cli("ask", "Fetch monday's takings")
    assert (process.status, process.stdout) == (0, "120.\n")
    assert process.stderr.index("skill: takings") < process.stderr.index("ok: plan")


def test_chat_streams_text_and_prompts_for_approval(project, server):
    server.replies += [
        make_text_message("Hello!"),
        make_call_message("announce", text="Closed"),
        make_text_message("It is announced."),
    ]
    chat = pexpect.spawn(
        CLI_COMMAND[0], [*CLI_COMMAND[1:], "chat"], cwd=project.directory, timeout=90
    )
    for expected, input_line in [("> ", "Hi"), ("Hello!", "Announce it"), ("Approve", "yes")]:
        chat.expect(expected)
        chat.sendline(input_line)
    chat.expect("It is announced.")
    chat.sendline("/exit")
    chat.expect(pexpect.EOF)
    chat.close()
    assert chat.exitstatus == 0
    assert (project.directory / "skills/shop.txt").read_text() == "Closed"
    assert server.requests[-1]["stream"]
    assert server.requests[-1]["messages"][1] == {"role": "user", "content": "Hi"}
