"""Size limits for table files, since a table is loaded into memory."""

from skillway import SkillError

MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 16_384
MAX_CELLS = 500_000_000


def check_file_size(size: int) -> None:
    if size > MAX_BYTES:
        raise SkillError(
            "TOO_LARGE",
            f"its size is {size / 2**30:.1f} GiB, and the limit is {MAX_BYTES // 2**30}; split it",
        )


def check_shape(row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise SkillError(
            "TOO_LARGE",
            f"it has {column_count:,} columns and {row_count:,} rows, and the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; split it",
        )
