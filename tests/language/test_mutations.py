"""Randomly mutated workflows produce findings or a result, never an unexpected exception.

Set MUTATIONS=N to change the iteration count.
"""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

from skillway import Engine, UsageError
from skillway.language.findings import Source

SAMPLES = [path.read_text() for path in sorted(Path(__file__).parent.glob("*/*.yaml"))]
TOKEN_PATTERN = re.compile(r"\$\{\{|\}\}|\w+|\s+|.")
EDGE_CASE_TOKENS = [
    "[]",
    "{}",
    "null",
    "~",
    "true",
    "-1",
    "0",
    "1e999",
    "''",
    "[[]]",
    "{a: {}}",
    "*x",
    "&x ",
    "\n",
]
INPUTS = {"big": True, "n": 2, "order": {"id": "1"}, "query": "q", "name": "a", "count": 1}


def mutate_sample(rng):
    tokens = TOKEN_PATTERN.findall(rng.choice(SAMPLES))
    token_indexes = [i for i, token in enumerate(tokens) if token.strip()]
    for index in rng.sample(token_indexes, min(len(token_indexes), rng.randint(1, 3))):
        donor_tokens = TOKEN_PATTERN.findall(rng.choice(SAMPLES)) or [""]
        tokens[index] = rng.choice([*EDGE_CASE_TOKENS, "", *rng.choices(donor_tokens, k=30)])
    return "".join(tokens)


def test_mutated_workflows_raise_no_unexpected_exception(sample_project):
    rng, outcomes = random.Random(0), set()
    with Engine(sample_project.directory, durable=False) as engine:
        for _ in range(int(os.environ.get("MUTATIONS", 500))):
            source = Source("w.yaml", mutate_sample(rng).replace("retry", "timeout"))
            outcomes |= {finding.code for finding in engine.check(source)}
            with suppress(UsageError):
                inputs = {k: INPUTS[k] for k in engine.signature(source).parameters.keys() & INPUTS}
                outcomes.add(engine.run(source, inputs).status)
    assert {"ok", "yaml-syntax", "unknown-key", "expression-syntax", "wrong-type"} <= outcomes
