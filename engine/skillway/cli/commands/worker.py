from __future__ import annotations

import argparse
import signal
from collections.abc import Collection

from skillway.authoring.signature import DEFAULT_SLOTS, Signature
from skillway.cli.options import RepeatedOption
from skillway.cli.output import print_note
from skillway.common.formatting import format_count
from skillway.engine import Engine

EPILOG = "Each option can be repeated. At Ctrl-C or SIGTERM, calls get 30 s to end."
ARGUMENTS = [
    RepeatedOption("--weight", choices=list(DEFAULT_SLOTS), help="only skills of this weight"),
    RepeatedOption("--domain", help="only skills of this domain"),
    RepeatedOption("--without-domain", metavar="DOMAIN", help="none of this domain"),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    for finding in [item for item in engine.check() if item.code == "broken-file"]:
        print_note(f"not served: {finding}", "yellow")
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, _handle_signal)
    engine.run_worker(
        weights=arguments.weight,
        domains=arguments.domain,
        without_domains=arguments.without_domain,
        on_ready=_print_ready,
    )


def _print_ready(skills: Collection[Signature]) -> None:
    print_note(f"The worker is ready, with {format_count(len(skills), 'skill')}.")


def _handle_signal(signum: int, frame: object) -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_DFL)
    print_note("Stopping after in-flight calls finish. Send another signal to force exit.")
    raise KeyboardInterrupt
