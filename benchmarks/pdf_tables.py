"""Score and time table extraction against pdfplumber, on PDFs with ground truth.

    python benchmarks/pdf_tables.py [FOLDER]          the PDFs with text
    python benchmarks/pdf_tables.py [FOLDER] --scans  those named scan_*, by OCR

NAME.expected.json contains NAME.pdf's rows, with an empty row between tables. The score is the F1
over pairs of a cell and its nearest non-empty neighbour to the right or below, ignoring whitespace.
Times are CPU times and exclude imports.
"""

import argparse
import json
import time
from collections import Counter
from itertools import groupby, pairwise
from pathlib import Path
from statistics import mean

from skillway_skills.documents.pdf import pdf_tables, pdf_tables_ocr

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "shared/samples/pdf"


class StubContext:
    """The subset of Context that the PDF skills use."""

    def __init__(self):
        self.resources = {}

    def progress(self, message, fraction=None):
        pass

    def resource(self, key, create):
        if key not in self.resources:
            self.resources[key] = create()
        return self.resources[key]


def count_adjacent_pairs(tables):
    pairs = Counter()
    for table in tables:
        for direction, lines in (("right", table), ("below", zip(*table, strict=True))):
            for line in lines:
                cells = filter(None, ("".join((cell or "").split()) for cell in line))
                pairs.update((direction, *pair) for pair in pairwise(cells))
    return pairs


def compute_f1(actual, expected):
    actual, expected = count_adjacent_pairs(actual), count_adjacent_pairs(expected)
    total = actual.total() + expected.total()
    return 2 * (actual & expected).total() / total if total else 1.0


def read_expected_tables(path):
    rows = json.loads(path.with_suffix(".expected.json").read_text(encoding="utf-8"))
    return [list(table) for is_table, table in groupby(rows, bool) if is_table]


def create_skill_extractor(skill):
    """Extract tables as `skill` returns them, so generated names such as column_3 are errors."""
    context = StubContext()
    return lambda path: [
        [list(table.columns), *table.to_numpy().tolist()] for table in skill(path, context).tables
    ]


def extract_with_pdfplumber(path):
    import pdfplumber

    with pdfplumber.open(path) as document:
        return [table for page in document.pages for table in page.extract_tables()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=SAMPLE_DIRECTORY)
    parser.add_argument("--scans", action="store_true")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.pdf"))
    paths = [path for path in paths if path.name.startswith("scan_") == options.scans]
    if options.scans:
        extractors = {"pdf_tables_ocr": create_skill_extractor(pdf_tables_ocr)}
    else:
        extractors = {
            "pdf_tables": create_skill_extractor(pdf_tables),
            "pdfplumber": extract_with_pdfplumber,
        }
    for name, extract_tables in extractors.items():
        extract_tables(paths[0])
        scores, durations = [], []
        for path in paths:
            start = time.process_time()
            actual = extract_tables(path)
            durations.append(time.process_time() - start)
            scores.append(compute_f1(actual, read_expected_tables(path)))
            print(f"  {path.name:32} F1 {scores[-1]:.3f}  {durations[-1]:6.2f} s")
        print(f"{name}: mean F1 {mean(scores):.3f}, {sum(durations):.2f} s for {len(paths)} files")


if __name__ == "__main__":
    main()
