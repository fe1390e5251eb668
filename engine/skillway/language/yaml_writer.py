"""Serialize data as YAML that round-trips through the language's parser."""

from __future__ import annotations

import re
import sys
from decimal import Decimal
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Writes scalars by the language's rules, where they differ from YAML 1.1."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        digits = format(Decimal(repr(data)), "f")
        return self.represent_scalar(
            "tag:yaml.org,2002:float", digits if "." in digits else f"{digits}.0"
        )

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double-quoted scalars can escape line breaks and non-printable characters.
        is_quoted = not data.isprintable() or re.fullmatch(
            r"true|false|null|-?\.[0-9]+", data, re.IGNORECASE
        )
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_quoted else None)


_Dumper.add_representer(float, _Dumper.represent_float)
_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
