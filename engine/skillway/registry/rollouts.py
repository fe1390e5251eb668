"""Selects the version of each rolled-out name for a caller or conversation."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256
from typing import TypeAlias

from skillway.authoring.context import Caller
from skillway.authoring.signature import parse_version
from skillway.settings.model import Rollout

#: (name, version) pairs.
VersionSelection: TypeAlias = tuple[tuple[str, str], ...]


def select_versions(
    rollouts: Mapping[str, Rollout], caller: Caller, conversation: str | None
) -> VersionSelection:
    hash_key = conversation or caller.id
    return tuple(
        (name, rollout.callers.get(caller.id) or _select_by_hash(name, rollout, hash_key))
        for name, rollout in rollouts.items()
    )


def _select_by_hash(name: str, rollout: Rollout, hash_key: str) -> str:
    percentile = int.from_bytes(sha256(f"{name} {hash_key!a}".encode()).digest()[:6]) / 2**48 * 100
    shares = {version: share for version, share in rollout.shares.items() if share}
    # Newest first, so that raising the newest version's share moves no caller off it.
    for version in sorted(shares, key=parse_version, reverse=True):
        if (percentile := percentile - shares[version]) < 0:
            break
    return version
