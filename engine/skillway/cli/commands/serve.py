from __future__ import annotations

import argparse
import ipaddress
from functools import partial
from importlib.util import find_spec

from skillway.cli.options import Argument, RepeatedOption, validate_roles
from skillway.cli.output import print_json, print_note, print_result
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.server.tokens import TokenStore

_REQUIRED_MODULES = ("fastapi", "prometheus_client", "uvicorn")
#: Distinct from the `mcp --http` token, which a model holds, because this token can approve.
_TOKEN_ENV_VAR = "SKILLWAY_OWNER_TOKEN"


def _parse_port(text: str) -> int:
    if not text.isdecimal() or len(text) > 5 or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected an integer from 0 to 65535")
    return int(text)


ARGUMENTS = [
    Argument("--host", default="127.0.0.1", help="default: %(default)s"),
    Argument(
        "--port", type=_parse_port, default=8321, help="default: %(default)s; 0 takes a free one"
    ),
    RepeatedOption("--role", help="give the runs of the printed token a role from the settings"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    if not all(map(find_spec, _REQUIRED_MODULES)):
        message = 'the "server" extra is not installed; run: pip install "skillway[server]"'
        raise UsageError(message, "NOT_CONFIGURED")
    from skillway.server.listener import open_listener
    from skillway.server.serving import Server

    tokens = TokenStore(engine.settings, validate_roles(arguments, engine), _TOKEN_ENV_VAR)
    server = Server(engine, tokens, arguments.host, print_note)
    with open_listener(arguments.host, arguments.port) as listener:
        bind_ip, port = listener.getsockname()[:2]
        on_ready = partial(_print_url, bind_ip, port, tokens, arguments.json)
        server.serve_until_signal(listener, on_ready)


def _print_url(bind_ip: str, port: int, tokens: TokenStore, as_json: bool) -> None:
    address = ipaddress.ip_address(bind_ip)
    if not address.is_loopback:
        print_note("Other machines can connect, unencrypted; put a TLS proxy in front.", "yellow")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind_ip, bind_ip)
    url = f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"
    # Browsers do not send the URL fragment, so the token stays out of proxy logs.
    link = f"{url}/#token={tokens.generated_token}" if tokens.generated_token else f"{url}/"
    if as_json:
        print_json({"url": url, "link": link, "token": tokens.generated_token})
        return
    print_result(link)
    note = "This link is your key" if tokens.generated_token else f"Sign in with {_TOKEN_ENV_VAR}"
    print_note(f"{note}: it sees and approves every run. Ctrl-C stops the server.", "dim")
