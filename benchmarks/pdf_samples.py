"""Generate PDFs of tables in many styles, with their expected rows, for benchmarks/pdf_tables.py.

python benchmarks/pdf_samples.py FOLDER [--count 200] [--seed 0] [--scan]
"""

import argparse
import json
import random
from pathlib import Path

import typst

VOCABULARY = """
account annual average benefit budget capital change child cost county credit degree district
education energy export family federal fund grant growth health hospital income industry labour
loan market member national office payment policy population price private programme public rate
region research revenue sample school sector service share student supply survey teacher trade
transport value water worker
"""
WORDS = VOCABULARY.split()
STOP_WORDS = ["of", "the", "and", "in", "for", "to", "a", "is", "was", "by", "with", "that"]
FONTS = ["Libertinus Serif", "New Computer Modern", "DejaVu Sans Mono", "Libertinus Serif"]
STYLES = {
    "grid": "stroke: 0.5pt",
    "booktabs": "stroke: none",
    "bare": "stroke: none",
    "row_rules": "stroke: (x: none, y: 0.4pt)",
    "column_rules": "stroke: (x: 0.5pt, y: none)",
    "zebra": "stroke: none, fill: (_, y) => if calc.even(y) { luma(225) }",
    "open_grid": "stroke: (x, y) => (y: 0.5pt, left: if x > 0 { 0.5pt })",
}
NUMBER_GENERATORS = [
    lambda rng: f"{rng.randrange(10 ** rng.randint(2, 6)):,}",
    lambda rng: f"{rng.uniform(-20, 99):.1f}",
    lambda rng: f"{rng.uniform(0, 100):.1f}%",
    lambda rng: f"${rng.uniform(0, 9999):,.2f}",
    lambda rng: f"{rng.randrange(10**6):,}".replace(",", " "),
    lambda rng: f"{rng.uniform(0, 50):.1f} ({rng.random():.2f})",
    lambda rng: f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
]


class DocumentGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.tables = []
        self.style = self.rng.choice(list(STYLES))
        self.page_columns = self.rng.choice([1, 1, 2])

    def generate_words(self, min_words, max_words):
        word_count = self.rng.randint(min_words, max_words)
        pools = [
            STOP_WORDS if n % 3 == 2 and n < word_count - 1 else WORDS for n in range(word_count)
        ]
        return " ".join(map(self.rng.choice, pools)).capitalize()

    def generate_paragraph(self):
        list_marker = self.rng.choice(["", "", "", "- ", "+ "])
        sentences = [
            f"{list_marker}{self.generate_words(8, 22)}.\n" for _ in range(self.rng.randint(2, 7))
        ]
        return "".join(sentences)

    def create_cell_generator(self, is_text):
        if is_text:
            max_words = self.rng.choice([1, 3, 12 // self.page_columns])
            return lambda: self.generate_words(1, max_words)
        generate_number, missing_rate = (
            self.rng.choice(NUMBER_GENERATORS),
            self.rng.choice([0, 0, 0.15]),
        )
        missing_marker = self.rng.choice(["", "—", "n/a"])
        return lambda: (
            missing_marker if self.rng.random() < missing_rate else generate_number(self.rng)
        )

    def generate_header(self, column_count):
        """Return the header's rows and their Typst markup."""
        corner = self.rng.choice(["", self.generate_words(1, 2), self.generate_words(1, 2)])
        if column_count < 5 or column_count % 2 == 0 or self.rng.random() < 0.3:
            row = [corner] + [
                self.generate_words(1, self.rng.choice([1, 2, 4])) for _ in range(column_count - 1)
            ]
            return [row], [quote_cell(name) for name in row]
        groups = [self.generate_words(1, 2) for _ in range(column_count // 2)]
        lower_row = self.rng.choice([["2025", "2026"], ["Number", "Share"]]) * len(groups)
        markup = [f"table.cell(rowspan: 2, {quote_cell(corner)})"]
        markup += [f"table.cell(colspan: 2, align: center, {quote_cell(name)})" for name in groups]
        upper_row = [corner] + [cell for name in groups for cell in (name, "")]
        return [upper_row, ["", *lower_row]], markup + [quote_cell(name) for name in lower_row]

    def generate_table(self):
        rng = self.rng
        column_count = rng.randint(2, 7 if self.page_columns == 1 else 3)
        text_probability = rng.choice([0, 0, 0.3, 1]) if column_count < 6 else 0
        is_text_column = [True] + [rng.random() < text_probability for _ in range(column_count - 1)]
        max_words = rng.choice([2, 3, 8]) if column_count < 6 else 2
        cell_generators = [
            lambda: self.generate_words(1, max_words),
            *map(self.create_cell_generator, is_text_column[1:]),
        ]
        has_sections = rng.random() < 0.2 and not any(is_text_column[1:])
        body = []
        for row_index in range(rng.randint(4, 12)):
            if has_sections and row_index % 4 == 0:
                body.append([self.generate_words(1, 2)] + [""] * (column_count - 1))
            body.append([generate_cell() for generate_cell in cell_generators])
        header, markup = self.generate_header(column_count)
        self.tables.append(header + body)
        rule = "" if self.style in ("bare", "zebra") else "table.hline(stroke: 0.6pt),"
        number_alignment = rng.choice(["right", "right", "center"])
        alignments = ", ".join(
            "left" if is_text else number_alignment for is_text in is_text_column
        )
        cells = ", ".join(quote_cell(cell) for row in body for cell in row)
        return (
            f"#block(breakable: false)[Table {len(self.tables)}. {self.generate_words(3, 14)}\n"
            f"#set par(justify: false, leading: 0.5em)\n#table(columns: {column_count}, "
            f"align: ({alignments}), {STYLES[self.style]}, "
            f"inset: (x: {rng.choice([4, 5, 8])}pt, y: {rng.choice([2.5, 3.5, 5])}pt), "
            f"{rule} {', '.join(markup)}, {rule} {cells}, {rule})\n"
            f"{rng.choice(['', f'Source: {self.generate_words(3, 20)}.'])}]"
        )

    def generate_document(self):
        rng = self.rng
        font = rng.choice(FONTS)
        size = 7 if "Mono" in font else rng.choice([8, 9, 10])
        blocks = [
            f'#set page(columns: {self.page_columns}, margin: 2cm, numbering: "1", '
            f"header: [{self.generate_words(2, 4)} #h(1fr) {self.generate_words(1, 3)}])",
            f'#set text(font: "{font}", size: {size}pt, hyphenate: false)',
            f"#set par(justify: {rng.choice(['true', 'false'])})",
        ]
        for _ in range(rng.randint(1, 3) * self.page_columns):
            blocks += [
                f"= {self.generate_words(2, 5)}",
                self.generate_paragraph(),
                self.generate_table(),
                self.generate_paragraph(),
            ]
        return "\n\n".join(blocks)


def quote_cell(text):
    # Use non-breaking spaces in numbers, which do not wrap in real tables.
    return json.dumps(text if text[:1].isalpha() else text.replace(" ", "\xa0"), ensure_ascii=False)


def simulate_scan(path, rng):
    """Replace the PDF at `path` with slightly rotated, noisy images of its pages, at 200 dpi."""
    import pypdfium2
    from PIL import Image

    images = []
    for page in pypdfium2.PdfDocument(path.read_bytes()):
        image = page.render(scale=200 / 72, grayscale=True).to_pil()
        image = image.rotate(rng.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor=255)
        images.append(Image.blend(image, Image.effect_noise(image.size, 40), 0.12))
    images[0].save(path, save_all=True, append_images=images[1:], resolution=200)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first file's number")
    parser.add_argument("--scan", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(options.seed, options.seed + options.count):
        generator = DocumentGenerator(seed)
        path = options.folder / f"{'scan_' * options.scan}{generator.style}_{seed}.pdf"
        path.write_bytes(
            typst.compile(generator.generate_document().encode(), ignore_system_fonts=True)
        )
        if options.scan:
            simulate_scan(path, generator.rng)
        rows = [row for table in generator.tables for row in [[], *table]][1:]
        path.with_suffix(".expected.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
