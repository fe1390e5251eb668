"""Conversion of table cells to a DataFrame."""

from __future__ import annotations

import pandas as pd

from skillway_skills.documents._headers import has_header
from skillway_skills.documents._page import Cells


def build_dataframe(cells: Cells) -> pd.DataFrame:
    """Use the first row of `cells` as the column names if it is a header."""
    header, rows = (cells[0], cells[1:]) if has_header(cells) else ([""] * len(cells[0]), cells)
    names: list[str] = []
    for position, heading in enumerate(header, 1):
        is_corner = position == 1 and any(header)
        name = heading or ("" if is_corner else f"column_{position}")
        while name in names:
            name = f"{name}_{position}"
        names.append(name)
    frame = pd.DataFrame(rows, columns=names, dtype="str")
    if any(header) and header != names:
        # Skills that write files output the original headings instead of the deduplicated names.
        frame.attrs["headings"] = dict(zip(names, header, strict=True))
    return frame
