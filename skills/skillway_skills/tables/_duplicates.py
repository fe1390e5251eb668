"""Deduplicating batches of lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import TEXT


def drop_duplicate_lines(batches: Iterable[pa.Array]) -> Iterator[pa.Array]:
    """Yield each batch without the lines that occurred earlier.

    A set of all lines would take several times their memory, so only lines with equal hashes
    are compared.
    """
    lines = pa.chunked_array(batches, TEXT)
    contents = (batch.view(pa.large_binary()).to_pylist() for batch in lines.chunks)
    hashes = np.fromiter(map(hash, chain.from_iterable(contents)), np.int64, len(lines))
    sorted_hashes = np.sort(hashes)
    repeated_hashes = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    is_duplicate = np.array(pc.is_in(hashes, pa.array(repeated_hashes)))
    is_duplicate[np.flatnonzero(is_duplicate)] = lines.filter(is_duplicate).to_pandas().duplicated()
    for batch in lines.chunks:
        yield batch.filter(~is_duplicate[: len(batch)])
        is_duplicate = is_duplicate[len(batch) :]
