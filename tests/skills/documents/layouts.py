"""Typst sources of common page layouts, each with its expected tables."""

from skills.documents.pdf_builders import PROSE, SALES, format_cells, format_table

NO_RULES = "stroke: none"
RULE = "table.hline(stroke: 0.5pt),"
PAGE_TEMPLATE = f"""
#set page(header: [Annual report #h(1fr) Chapter 2 #h(1fr) 2026], numbering: "1")
{PROSE}

Table 1. Sales by region
%s
Source: the ledger.

{PROSE}
"""
WRAPPED = [
    ["Item", "Description", "Price"],
    ["Desk", "Solid oak with two drawers and a tray for cables at the back", "420.00"],
    ["Lamp", "Brass", "35.50"],
    ["Office chair with arm rests", "Adjusts in height, depth and tilt for long days", "189.99"],
    ["Shelf", "Pine", "60.00"],
]
TERMS = [
    ["Term", "Meaning", "Owner"],
    ["Lead time", "Days from the order to its arrival at the customer's door", "Logistics"],
    ["Churn", "Share of customers who leave", "Sales"],
    ["Backlog", "Orders that were accepted but have not yet left the warehouse", "Planning"],
]
GROUPED = [
    ["Country", "Exports", "", "Imports", ""],
    ["", "2025", "2026", "2025", "2026"],
    ["Chile", "12.5", "13.1", "9.0", "—"],
    ["Peru", "7.25", "8.0", "11.4", "10.9"],
    ["Bolivia", "3.3", "2.9", "4.1", "4.4"],
]
GROUPED_CELLS = (
    'table.cell(rowspan: 2, align: bottom, "Country"), table.cell(colspan: 2, "Exports"), '
    f'table.cell(colspan: 2, "Imports"), %s {format_cells([GROUPED[1][1:]])} {RULE} {format_cells(GROUPED[2:])}'
)
BALANCE = [
    ["", "2026", "2025"],
    ["Current assets:", "", ""],
    ["Cash and equivalents", "$ 1,250", "$ 980"],
    ["Receivables, net of an allowance for doubtful accounts", "3,410", "(2,875)"],
    ["Inventory", "742", "—"],
    ["Total", "$ 5,402", "$ 3,855"],
]
STATEMENT = [
    ["Date", "Details", "Paid out", "Paid in", "Balance"],
    ["02/01/2026", "Opening balance", "", "", "1 000,00"],
    ["03/01/2026", "Card payment to Corner Shop Ref 8841", "12,40", "", "987,60"],
    ["05/01/2026", "Salary", "", "2 300,00", "3 287,60"],
    ["09/01/2026", "Rent", "850,00", "", "2 437,60"],
]
CHINESE = [
    ["地区", "销售额（万元）", "备注"],
    ["华东", "1,204.50", "含上海、江苏、浙江三地的直营门店"],
    ["华北", "860.00", "无"],
    ["西南", "95.25", "新设"],
]
STOCK = [["Part", "Bin"], ["Bolt", "14"], ["Nut", "3"], ["Washer", "27"]]
TOTAL = "Total of all the bins: 44"
SECTIONS = [
    ["Group", "Count", "Share"],
    ["Students who had finished by then", "", ""],
    ["Men", "1,200", "48.0"],
    ["Women", "1,300", "52.0"],
    ["Students who had not yet finished", "", ""],
    ["Men", "300", "60.0"],
    ["Women", "200", "40.0"],
]
TEAMS = [
    ["Team", "Name", "Role"],
    ["Red", "Ann Lee", "Team lead"],
    ["", "Bob Ray", "Senior tester"],
    ["Blue", "Cy Young", "Team lead"],
    ["", "Di Fox", "Junior writer"],
]
VISITS = [["Guest", "Day", "Nights"], ["Ann", "2026-01-15", "3"], ["Bob", "2026-02-03", "12"]]
NARROW_TEMPLATE = (
    "#table(columns: 3, stroke: %s, [Guest], [Day], [Nights], "
    "[Ann], [2026-01-\\ 15], [3], [Bob], [2026-02-\\ 03], [12])"
)
LEDGER_TEMPLATE = (
    "#table(columns: (3cm,) * 4, stroke: none, align: (left, right, right, right), %s)"
)
PAYMENTS = [
    ["Payee", "Out", "In", "Balance"],
    ["Shop", "5.00", "", "95.00"],
    ["Salary", "", "50.00", "145.00"],
    ["Bus", "2.00", "", "143.00"],
    ["Refund", "", "1.00", "144.00"],
    ["Gift", "", "6.00", "150.00"],
    ["Interest", "", "0.10", "150.10"],
]
LONG_TABLE = [
    ["Day", "Visitors"],
    *([f"Day {index}", f"{index * 37 % 101},000"] for index in range(1, 61)),
]


def _format_money_cell(cell):
    return f"[\\$ #h(1fr) {cell[2:]}]" if cell.startswith("$") else f'"{cell}"'


def _build_bars(heights):
    return "".join(
        f"#place(bottom, dx: {40 + 60 * index}pt, rect(width: 30pt, height: {height}pt, fill: gray, "
        f"stroke: 0.5pt))#place(bottom, dx: {48 + 60 * index}pt, dy: -{height + 4}pt)[{height}]"
        f"#place(bottom, dx: {44 + 60 * index}pt, dy: 14pt)[{2021 + index}]"
        for index, height in enumerate(heights)
    )


AXES = "".join(
    f"#place(bottom, dy: -{y}pt, line(length: 280pt))#place(bottom, dx: -22pt, dy: {3 - y}pt)[{y}]"
    f"#place(bottom, dx: 286pt, dy: {3 - y}pt)[{y // 2}%]"
    for y in range(0, 121, 20)
)

LAYOUTS = {
    "grid": (PAGE_TEMPLATE % format_table(SALES), [SALES]),
    "no rules": (PAGE_TEMPLATE % format_table(SALES, NO_RULES), [SALES]),
    "rules between rows": (
        PAGE_TEMPLATE % format_table(SALES, "stroke: (x: none, y: 0.5pt)"),
        [SALES],
    ),
    "rules between columns": (
        PAGE_TEMPLATE % format_table(SALES, "stroke: (x: 0.5pt, y: none)"),
        [SALES],
    ),
    "stripes": (
        PAGE_TEMPLATE
        % format_table(SALES, "stroke: none, fill: (_, y) => if calc.even(y) { silver }"),
        [SALES],
    ),
    "white rules on colour": (
        PAGE_TEMPLATE % format_table(SALES, "stroke: 2pt + white, fill: aqua"),
        [SALES],
    ),
    "dotted rules": (PAGE_TEMPLATE % format_table(SALES, 'stroke: (dash: "dotted")'), [SALES]),
    "only the header boxed": (
        PAGE_TEMPLATE % format_table(SALES, "stroke: (_, y) => if y == 0 { 0.5pt }"),
        [SALES],
    ),
    "all but the header boxed": (
        PAGE_TEMPLATE % format_table(SALES, "stroke: (_, y) => if y > 0 { 0.5pt }"),
        [SALES],
    ),
    "rotated 90 degrees": (
        f"#rotate(-90deg, reflow: true)[{format_table(SALES, NO_RULES)}]",
        [SALES],
    ),
    "under a watermark": (
        "#set page(height: 8cm, width: 10cm, background: rotate(-35deg, text(40pt, silver)[DRAFT]))"
        + format_table(SALES),
        [SALES],
    ),
    "title and notes inside the frame": (
        f'#table(columns: 4, table.cell(colspan: 4, "Sales by region"), {format_cells(SALES)} '
        'table.cell(colspan: 4, "Note: returns are in brackets."))',
        [SALES],
    ),
    "rotated headings": (
        "#table(columns: 4, "
        + "".join(f"rotate(-90deg, reflow: true)[{name}], " for name in SALES[0])
        + f"{format_cells(SALES[1:])})",
        [SALES],
    ),
    "in one of two page columns": (
        f"#set page(columns: 2, height: 12cm)\n#set text(9pt)\n#set par(justify: true)\n{PROSE}\n"
        f"{format_table(SALES, NO_RULES)}\n{PROSE * 3}",
        [SALES],
    ),
    "across two page columns": (
        f"#columns(2)[{PROSE} #colbreak() {PROSE}]\n"
        f"#table(columns: (1fr,) * 4, stroke: none, {format_cells(SALES)})\n"
        f"#columns(2)[{PROSE} #colbreak() {PROSE}]",
        [SALES],
    ),
    "two, one above the other": (
        f"{format_table(SALES, NO_RULES)}\nStock\n{format_table(STOCK, NO_RULES)}",
        [SALES, STOCK],
    ),
    "two grids side by side": (
        f"#grid(columns: 2, gutter: 1cm, [{format_table(SALES)}], [{format_table(STOCK)}])",
        [SALES, STOCK],
    ),
    "wrapped cells in a grid": (
        f"#table(columns: (3cm, 5cm, 2cm), {format_cells(WRAPPED)})",
        [WRAPPED],
    ),
    "wrapped cells without rules": (
        f"#table(columns: (3cm, 5cm, 2cm), stroke: none, {format_cells(WRAPPED)})",
        [WRAPPED],
    ),
    "wrapped cells, centred": (
        f"#table(columns: (3cm, 5cm, 2cm), stroke: none, align: horizon, {format_cells(WRAPPED)})",
        [WRAPPED],
    ),
    "text only": (
        f"#table(columns: (3cm, 5cm, 3cm), stroke: none, {format_cells(TERMS)})",
        [TERMS],
    ),
    "merged headings in a grid": (
        f"#table(columns: 5, align: center, {GROUPED_CELLS % ''})",
        [GROUPED],
    ),
    "merged headings over short rules": (
        f"#table(columns: 5, align: center, stroke: none, column-gutter: 8pt, {RULE} "
        + GROUPED_CELLS % "table.hline(start: 1, end: 3), table.hline(start: 3, end: 5),"
        + f"{RULE})",
        [GROUPED],
    ),
    "a balance sheet": (
        "#table(columns: (6cm, 2cm, 2cm), stroke: none, inset: (x: 5pt, y: 3.3pt), "
        "align: (left, right + bottom, right + bottom), "
        f"{', '.join(_format_money_cell(cell) for row in BALANCE for cell in row)})",
        [BALANCE],
    ),
    "dot leaders": (
        "#table(columns: (5cm, auto, auto, auto), stroke: none, "
        + format_cells(SALES[:1])
        + "".join(
            f"[{row[0]} #box(width: 1fr, repeat[. ])], {format_cells([row[1:]])}"
            for row in SALES[1:]
        )
        + ")",
        [SALES],
    ),
    "long section headings": (
        f"#table(columns: (2cm,) * 3, stroke: none, {RULE} {format_cells(SECTIONS[:1])} {RULE} "
        + "".join(
            format_cells([row]) if row[1] else f'table.cell(colspan: 3, "{row[0]}"), '
            for row in SECTIONS[1:]
        )
        + f"{RULE})",
        [SECTIONS],
    ),
    "values with standard errors below": (
        "#table(columns: 2, [Group], [Mean], [Treated], [12.1 \\ (0.4)], [Control], [9.3 \\ (0.5)])",
        [[["Group", "Mean"], ["Treated", "12.1 (0.4)"], ["Control", "9.3 (0.5)"]]],
    ),
    "omitted labels in closely spaced columns": (
        format_table(TEAMS, "stroke: none, inset: 3pt"),
        [TEAMS],
    ),
    "dates wrapped in a grid": (NARROW_TEMPLATE % "0.5pt", [VISITS]),
    "dates wrapped without rules": (NARROW_TEMPLATE % "none", [VISITS]),
    "an amount wrapped in a grid": (
        "#table(columns: 2, [Item], [Cost], [Crane], [1,204,980.8\\ 3], [Rope], [12.00])",
        [[["Item", "Cost"], ["Crane", "1,204,980.83"], ["Rope", "12.00"]]],
    ),
    "a total across the grid": (
        f'#table(columns: 2, {format_cells(STOCK)} table.cell(colspan: 2, "{TOTAL}"))',
        [[*STOCK, [TOTAL, ""]]],
    ),
    "a bank statement": (
        "Ann Lee #h(1fr) Account: 12345678 \\ 1 High Street #h(1fr) Sort code: 01-02-03\n#v(5mm)\n"
        "#table(columns: (auto, 4cm, auto, auto, auto), stroke: none, "
        f"align: (left, left, right, right, right), {format_cells(STATEMENT[:1])} {RULE} "
        f"{format_cells(STATEMENT[1:])})",
        [STATEMENT],
    ),
    "monospace": (
        "```\n"
        + "\n".join(f"{a:<12}{b:>7}{c:>12}{d:>6}" for a, b, c, d in SALES).replace(
            "\n", f"\n{'-' * 37}\n", 1
        )
        + "\n```",
        [SALES],
    ),
    "Chinese in a grid": (f"#table(columns: (2cm, 4cm, 4cm), {format_cells(CHINESE)})", [CHINESE]),
    "Chinese with three rules": (
        f"表1 各地区销售情况\n#table(columns: (2cm, 4cm, 4cm), stroke: none, {RULE} "
        f"{format_cells(CHINESE[:1])} {RULE} {format_cells(CHINESE[1:])} {RULE})\n注：数据未经审计。",
        [CHINESE],
    ),
    "a footnote marker": (
        "#table(columns: 2, [Part], [Bin], [Bolt], [14#super(typographic: false)[2]], [Nut], [3])",
        [[["Part", "Bin"], ["Bolt", "14 2"], ["Nut", "3"]]],
    ),
    "continued across a page break": (
        f'#set page(header: [Museum #h(1fr) 2026], numbering: "1")\n{format_table(LONG_TABLE, NO_RULES)}',
        [LONG_TABLE],
    ),
    "a header repeated on each page": (
        f"#table(columns: 2, table.header({format_cells(LONG_TABLE[:1])}), {format_cells(LONG_TABLE[1:])})",
        [LONG_TABLE],
    ),
    "one row on the next page": (
        f"#set page(height: 10cm, margin: 1cm)\n#v(1fr)\n{LEDGER_TEMPLATE % format_cells(SALES[:-1])}\n"
        f"#pagebreak()\n{LEDGER_TEMPLATE % format_cells(SALES[-1:])}\n{PROSE}",
        [SALES],
    ),
    "an empty column on the next page": (
        f"#set page(height: 10cm, margin: 1cm)\n#v(1fr)\n{LEDGER_TEMPLATE % format_cells(PAYMENTS[:4])}\n"
        f"#pagebreak()\n{LEDGER_TEMPLATE % format_cells(PAYMENTS[4:])}",
        [PAYMENTS],
    ),
    "the same header under a new caption": (
        f"#v(1fr)\n{format_table(SALES)}\n#pagebreak()\nTable 2. Last year\n{format_table(SALES)}",
        [SALES, SALES],
    ),
    "prose": (f"#set page(columns: 2)\n#set par(justify: true)\n{PROSE * 9}", []),
    "lists": ("- Apples\n- Pears\n- Plums\n- Figs\n\n+ Wash\n+ Peel\n+ Slice\n+ Serve", []),
    "contents": (
        '#set heading(numbering: "1.1")\n#outline()\n#pagebreak()\n'
        "= Aims\n== Scope\n#pagebreak()\n= Method\n== Data\n= Results",
        [],
    ),
    "a bar chart": (
        f"#box(width: 280pt, height: 120pt, stroke: 0.5pt)[{AXES}{_build_bars([45, 48, 92, 70])}]",
        [],
    ),
    "a box of prose": (f"#rect[{PROSE}]", []),
    "a blank page": ("#pagebreak()", []),
}
