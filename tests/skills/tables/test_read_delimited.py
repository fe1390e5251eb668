import json
from pathlib import Path

import pytest

from skillway import SkillError, read_table

SAMPLES = Path(__file__).parents[4] / "shared" / "samples"
CLEAN_CSV = "id,name,amount\n007,Ann,1.50\n008,Bob,-2\n"
EXPECTED = [["id", "name", "amount"], ["007", "Ann", "1.50"], ["008", "Bob", "-2"]]


def read_grid(path, **options):
    table = read_table(path, **options)
    return [list(table.columns), *table.to_numpy().tolist()]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", "|"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("\n", "\n\n  \n,,\n"),
        CLEAN_CSV.replace("1.50", "1.50,,,"),
        CLEAN_CSV.replace("Ann", ' "Ann" '),
        CLEAN_CSV.replace("Ann", "\xa0Ann\0\0"),
        CLEAN_CSV.rstrip(),
        CLEAN_CSV + "\x1a",
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        f"```csv\n{CLEAN_CSV}```\n",
        "Sales, by person\n\n" + CLEAN_CSV.replace(",", ";"),
        "Sales,,\n,,\n" + CLEAN_CSV,
        "Account,1234\nExported,2024-01-31\n" + CLEAN_CSV,
        "A note\n" * 60 + CLEAN_CSV,
        "Person,,Money\n" + CLEAN_CSV,
        ",Draft,\nfor,review,\n" + CLEAN_CSV,
        "\n" + "".join(f",{line}\n" for line in CLEAN_CSV.splitlines()),
        *(CLEAN_CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
    ],
)
def test_csv_dialects_parse_identically(write_file, content):
    assert read_grid(write_file(content)) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Zürich und Köln"),
        ("cp1252", "£1200"),
        ("cp1250", "Łódź i Kraków"),
        ("cp1251", "Иван Петров"),
        ("gbk", "华东地区的销售额"),
        ("cp932", "㈱山田は東京の会社です"),
    ],
)
def test_legacy_encoding_is_detected_after_long_ascii_prefix(write_file, encoding, text):
    content = "id,name\n" + "1,plain\n" * 20_000 + f"2,{text}\n"
    assert read_grid(write_file(content.encode(encoding)))[-1] == ["2", text]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "a,b\nNA,1e5\nnull,1234567890123456789\n",
            [["NA", "1e5"], ["null", "1234567890123456789"]],
        ),
        ('a,b\n"x,\r\n""y""",2\n', [['x,\r\n"y"', "2"]]),
        ('a,b\n1, "x, y"\n', [["1", "x, y"]]),
        ('a,b\n"x \\"y\\", z",2\n', [['x "y", z', "2"]]),
        ('a,b\n"the "best", really",2\n', [['the "best", really', "2"]]),
        ('a\tb\n"Big" Joe\t5" nail\n', [['"Big" Joe', '5" nail']]),
        ("a;b\n1,5;2,5\n", [["1,5", "2,5"]]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", [["x;y;z", "1"], ["u;v;w", "2"]]),
        ("amount\n1,5\n2,25\n", [["1,5"], ["2,25"]]),
        ("a,b,c\n1,2,3\nA note\n", [["1", "2", "3"], ["A note", "", ""]]),
        ("a,b\n", []),
    ],
)
def test_cell_text_is_preserved(write_file, content, expected):
    assert read_grid(write_file(content))[1:] == expected


@pytest.mark.parametrize(
    ("content", "header"),
    [
        (",a,b\nx,one,two\ny,1,2\n", ["", "a", "b"]),
        (",a\n0,1\n1,2\n", ["", "a"]),
        (",Sales\nregion,amount\nNorth,1\nSouth,2\nA note\n", ["region", "amount"]),
        ("a,,c\nx,y,z\nu,v,w\n", ["a", "", "c"]),
        ("a,b,,,\n1,2,3,4,5\n6,7,8,9,0\n", ["a", "b", "", "column_2", "column_3"]),
        ("Sales\nregion,2023,2024\nNorth,1,2\n", ["region", "2023", "2024"]),
        ("Name:,Ann\nBank:,Example\nday,amount\n2024-01-01,5\n", ["day", "amount"]),
        ("a,a,a_2\n1,2,3\n", ["a", "a_3", "a_2"]),
    ],
)
def test_header_row_is_detected(write_file, content, header):
    assert read_grid(write_file(content))[0] == header


def test_options_override_detection(write_file):
    path = write_file("1:é\n2:b\n".encode("mac_roman"))
    assert read_grid(path, header_row=0, separator=":", encoding="mac_roman") == [
        ["column_1", "column_2"],
        ["1", "é"],
        ["2", "b"],
    ]


def test_late_wide_row_and_large_cell_are_parsed(write_file):
    large_cell = "x" * 3_000_000
    rows = read_grid(write_file("a,b\n" + "1,2\n" * 10_000 + f"3,4,,\n5,{large_cell}\n"))
    assert rows[-2:] == [["3", "4"], ["5", large_cell]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n , \n", "every cell is empty"),
        ("a,b\n1,2\nSmith, John,3\n", "row 3 has more cells than the header"),
        ("a,b\n1,2\n3,4\n1,2,3,4,5,6,7\n5,6\n", "row 4 has more cells"),
        ("name\nSmith, John\nDoe\nRoe\n", "row 2 has more cells"),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3 opens a quote"),
        ('a,b\n1,"open\n2,"closed"\n', "line 2 opens a quote"),
        ("%PDF-1.7", "use pdf_tables"),
        ("<html><table>", "web page"),
        (bytes(range(1, 128)) * 9, "not text"),
        ("name\nJiř\n".encode("utf-16-le"), 'give its "encoding"'),
        (b"PK\x03\x04 cut short", "corrupt"),
        (b"\xef\xbb\xbfa\n\xff\n", "line 2 is not utf-8"),
        ("a," * 20_000, "the limits are"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_invalid_file_error_names_cause(write_file, content, message):
    with pytest.raises(SkillError, match=f"table.csv: .*{message}"):
        read_table(write_file(content))


def test_missing_file_raises_file_not_found(tmp_path):
    with pytest.raises(SkillError, match="FILE_NOT_FOUND"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "path", [*SAMPLES.glob("csv/*.csv"), *SAMPLES.glob("xlsx/*.xlsx")], ids=lambda path: path.name
)
def test_public_samples_match_expected_rows(path):
    header, *rows = json.loads(path.with_suffix(".expected.json").read_bytes())
    table = read_table(path)
    assert [table.attrs.get("headings", {}).get(name, name) for name in table.columns] == header
    assert table.to_numpy().tolist() == rows
