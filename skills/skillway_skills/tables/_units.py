"""Decimals as scaled integers, or units: 1.50 at scale 2 is 150.

Nearly all numbers fit int64 in this form, which is equally exact and several times faster to add,
compare and sort. The rest stay decimals. Arrow stores a decimal as this integer in two 64-bit
halves, which NumPy reads and writes several times faster than Arrow's casts do.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_units(numbers: pa.Array, scale: int | None = None) -> pa.Array | None:
    """Return `numbers` as int64 at their current or a larger `scale`, or None on overflow."""
    if not pa.types.is_decimal128(numbers.type):
        return None
    buffer = numbers.buffers()[1] or b""
    halves = np.frombuffer(buffer, "<i8", 2 * len(numbers), 16 * numbers.offset)
    low = np.ascontiguousarray(halves[::2])
    units = pa.Array.from_buffers(
        pa.int64(), len(low), [_get_validity_bitmap(numbers), pa.py_buffer(low)]
    )
    # The high half of a small number is its sign extension. That of a null is undefined.
    is_large = halves[1::2] != np.negative(low < 0, dtype=np.int8)
    if is_large.any() and units.filter(is_large).null_count < is_large.sum():
        return None
    if scale is None or scale == numbers.type.scale:
        return units
    try:
        return pc.multiply_checked(units, pa.scalar(10 ** (scale - numbers.type.scale), pa.int64()))
    except (pa.ArrowInvalid, OverflowError):
        return None


def align_units(*numbers: pa.Array) -> tuple[list[pa.Array], int] | None:
    """Return the columns as int64 at a common scale, and that scale; None on overflow."""
    scale = max(array.type.scale for array in numbers)
    units = [to_units(array, scale) for array in numbers]
    return None if any(array is None for array in units) else (units, scale)


def from_units(units: pa.Array, scale: int) -> pa.Array:
    low = units.fill_null(0).to_numpy()
    halves = np.empty(2 * len(low), "<i8")
    halves[::2] = low
    np.right_shift(low, 63, out=halves[1::2])
    buffers = [_get_validity_bitmap(units), pa.py_buffer(halves)]
    return pa.Array.from_buffers(pa.decimal128(38, scale), len(low), buffers)


def get_max_magnitude(units: pa.Array) -> int:
    return max(abs(extreme or 0) for extreme in pc.min_max(units).as_py().values())


def _get_validity_bitmap(cells: pa.Array) -> pa.Buffer | None:
    """Return the validity bitmap at offset 0, even if `cells` is a slice."""
    return pa.array(np.asarray(cells.is_valid())).buffers()[1] if cells.null_count else None
