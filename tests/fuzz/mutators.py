"""Random mutators for valid text and JSON values."""

import re

TOKEN = re.compile(r"\$\{\{|\}\}|\w+|\s+|.")
EDGE_CASE_TEXTS = [
    *[
        "[]",
        "{}",
        "[[]]",
        "null",
        "~",
        "true",
        "-1",
        "0",
        "1.5",
        "1e999",
        ".inf",
        "NaN",
        "''",
        '"',
        "'",
        "*x",
        "&x",
        "!!binary",
        "!x",
        "<<:",
        "?",
        "|",
        ">",
        "-",
        "---",
        "%",
    ],
    *[
        "${{",
        "}}",
        "#",
        ":",
        ",",
        "=",
        "@",
        "\\",
        "/",
        "..",
        "0s",
        "1e400d",
        "9999-99-99",
        "0001-01-01",
        "²",
        "٣",
        "ß",
        "世界",
        "http://[",
        "a:99999999",
    ],
    *["", " ", "\n", "\t", "\r", "\0", "\x85", "\ufeff", "\u2028", "{a: {}}", "[1, a, null]"],
    *[
        '"\\ud800"',
        '"\\0"',
        "${{ secrets.X }}",
        "${{ 1 }}",
        "9" * 400,
        "9" * 5000,
        "9" * 400 + ".5",
    ],
    *["x" * 5000, "[" * 3000, "[" * 150 + "]" * 150, '{"a":' * 3000],
]
EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    "",
    "x",
    "\0",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"": {}},
]


def mutate_text(rng, text):
    """Replace up to three tokens or YAML values of `text` with edge cases or its other tokens."""
    tokens = TOKEN.findall(text) or [""]
    for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2, 3, 3])):
        start = end = rng.randrange(len(tokens))
        if tokens[start] == ":":
            start += 1
            end = next((i for i in range(start, len(tokens)) if "\n" in tokens[i]), len(tokens)) - 1
        replacement = rng.choice(EDGE_CASE_TEXTS if rng.random() < 0.8 else tokens)
        tokens[start : end + 1] = [f" {replacement}" if tokens[start - 1] == ":" else replacement]
    return "".join(tokens)


def mutate_value(rng, value):
    """Replace one node of `value`, at any depth, with an edge case, or delete it."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        if isinstance(value, str) and rng.random() < 0.5:
            return mutate_text(rng, value)
        return rng.choice(EDGE_CASE_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = mutate_value(rng, value[key])
    if rng.random() < 0.05:
        del copy[key]
    return copy
