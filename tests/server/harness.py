"""A `skillway serve` subprocess and its HTTP clients."""

import json
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

import httpx2
import pytest

from support import ROOT, Project, wait_for_exit, wait_until

requires_server = pytest.mark.skipif(
    not all(map(find_spec, ("cronsim", "fastapi", "prometheus_client", "uvicorn"))),
    reason="needs the extra `server`",
)

#: Each caller's token is `get_token(name)`.
SETTINGS = """
roles:
  auditor: [runs.read_all, server.monitor]
  approver: [runs.approve]
  operator: [runs.read_all, runs.manage]
  finance: [finance.query]
server:
  hosts: [flows.example.com]
  callers:
    ann: {token: "${{ secrets.ANN }}"}
    bo: {token: token-0123456789-bo}
    auditor: {token: token-0123456789-auditor, roles: [auditor]}
    approver: {token: token-0123456789-approver, roles: [approver]}
    operator: {token: token-0123456789-operator, roles: [operator]}
    treasurer: {token: token-0123456789-treasurer, roles: [finance]}
"""
WORKFLOWS = {
    "blocked": """
        inputs: {until: string}
        steps:
          first: {skill: count, with: {name: "first ${{ run.id }}"}}
          then: {needs: [first], skill: block_until, with: {name: "blocked ${{ run.id }}", until: "${{ inputs.until }}"}}
        outputs: {calls: "${{ steps.first.total }}"}
    """,
    "pay": """
        steps:
          pay: {skill: charge, with: {name: "paid ${{ run.id }}"}}
        outputs: {receipt: "${{ steps.pay.text }}"}
    """,
    "stale": """
        steps:
          fetch:
            skill: fail
            fallback:
              - {value: {value: old}, confidence: medium, note: These are yesterday's figures.}
          file: {skill: make_file, with: {text: "${{ steps.fetch.value }}"}}
        outputs: {report: "${{ steps.file.text }}"}
    """,
    "ledger": """
        permissions: [finance.query]
        steps:
          read: {skill: echo_value, with: {value: 1}}
    """,
}
BLOCKING_SKILL = '''

@skill(effect="read", timeout=120)
async def block_until(name: str, until: str, ctx: Context) -> Anything:
    """Like `block_until_logged`, but read-only, so an untrusted caller needs no approval."""
    ctx.progress("blocking", 0.5)
    append_call_log(name)
    await wait_for_line(until)
    return Anything(value=name)
'''


def get_token(caller):
    return f"token-0123456789-{caller}"


def populate_project(project, settings=""):
    project.write(
        "skills/sample.py", (ROOT / "tests/sample_skills.py").read_text() + BLOCKING_SKILL
    )
    project.write("skillway.yaml", SETTINGS + settings)
    project.write(".env", f"ANN={get_token('ann')}\n")
    for name, text in WORKFLOWS.items():
        project.write(f"workflows/{name}.yaml", text)
    return project


class ApiClient(httpx2.Client):
    def start_run(self, name, inputs=None, wait=60, **fields):
        """Start a run and return its result once it finishes or suspends, or after `wait`."""
        response = self.post(
            f"/api/runs?wait={wait}", json={"name": name, "inputs": inputs, **fields}
        )
        assert response.is_success, response.text
        return response.json()

    def get_run(self, run_id, wait=0):
        return self.get(f"/api/runs/{run_id}?wait={wait}").json()

    def stream_events(self, run_id, **options):
        """Yield the type, id and data of each server-sent event."""
        with self.stream("GET", f"/api/runs/{run_id}/events", **options) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, fields[name] = line.partition(": ")
                elif "event" in fields:
                    yield fields["event"], fields.get("id"), json.loads(fields["data"])
                    fields = {}


class ServerProcess:
    def __init__(self, project, *args, env=None):
        self.project = project
        default_env = {
            "SKILLWAY_EMBEDDINGS": "none",
            "SKILLWAY_MODEL": "",
            "SKILLWAY_OWNER_TOKEN": "",
        }
        self.process = project.start(
            "serve", "--port", 0, "--json", *args, env=default_env | (env or {})
        )
        line = self.process.stdout.readline()
        assert '"url"' in line, line + wait_for_exit(self.process).stderr
        self.url, self.link, self.token = json.loads(line).values()
        self._clients = ExitStack()
        self.owner = self.create_client(self.token)

    def create_client(self, token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # HTTP without TLS needs no CA certificates, and loading them dominates client setup time.
        client = ApiClient(
            base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False
        )
        return self._clients.enter_context(client)

    def create_caller_client(self, name):
        return self.create_client(get_token(name))

    def unblock(self, name):
        """Append `name` to `calls.log`, unblocking the skills that wait for it."""
        with (self.project.directory / "calls.log").open("a") as log:
            log.write(f"{name}\n")

    def wait_for_call(self, name):
        wait_until(lambda: name in self.project.read_calls())

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._clients.close()


@contextmanager
def run_shared_server(directory, setup=populate_project, env=None):
    """Run one server for many tests, then assert that it exits with 0 and no traceback."""
    project = Project(directory.resolve())
    try:
        setup(project)
        with ServerProcess(project, env=env) as server:
            yield server
        server.process.terminate()
        completed = wait_for_exit(server.process)
        assert (completed.status, "Traceback" in completed.stderr) == (0, False), completed.stderr
    finally:
        project.close()


def get_status_and_code(response):
    return response.status_code, response.json()["error"]["code"]
