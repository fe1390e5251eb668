import pytest

from skillway import SkillError, decode_text

PRICES = "item;price\nTea;{0}5.99\nCoffee;{0}12.50\nCake;{0}3.10\n"


@pytest.mark.parametrize(
    "text", ["", "é", "+AGE- ~{abc~}", "\x1b(Bx\x1b$B", "a\0b\0c\0d\0", "%PDF-1.7", "\x01\x02\r\n"]
)
def test_valid_utf8_is_returned_exactly(text):
    assert decode_text(text.encode()) == decode_text(text.encode("utf-8-sig")) == text


@pytest.mark.parametrize("ascii_row_count", [0, 100_000])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Zoë Dubois, Besançon"),
        ("cp1252", PRICES.format("£")),
        ("cp1252", PRICES.format("€")),
        ("cp1252", "item,price\nTea,£5.99\n"),
        ("cp1252", "name,city\nMuñoz,Málaga\n"),
        ("cp1257", "Žilvinas Šarūnas;Klaipėda\nGiedrė Petrauskienė;Šiauliai\n"),
        ("cp1250", "Łódź i Kraków"),
        ("cp1251", "Иван Петров"),
        ("gbk", "华东地区的销售额"),
        ("cp932", "㈱山田は東京の会社です"),
        *((name, "Zürich und Köln") for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    ],
)
def test_encoding_is_detected(encoding, text, ascii_row_count):
    prefix = "1,plain\n" * ascii_row_count
    assert decode_text((prefix + text).encode(encoding)).removeprefix(prefix) == text


def test_explicit_encoding_overrides_utf8():
    assert decode_text("é".encode(), "cp1252") == "Ã©"


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\n\xff", "utf-8", "PARSE_FAILED: line 2 is not utf-8 text; convert"),
        (b"\xef\xbb\xbfa\n\xff", None, "PARSE_FAILED: line 2 is not utf-8"),
        ("Grüße aus Köln\n".encode() * 3 + b"\xff\n", None, "PARSE_FAILED: line 4 is not utf-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", None, "PARSE_FAILED: the data is binary"),
        (b"a", "klingon", 'INVALID_PARAMS: there is no encoding "klingon"'),
        (b"a", "hex", "INVALID_PARAMS"),
    ],
)
def test_undecodable_data_raises(data, encoding, message):
    with pytest.raises(SkillError, match=message):
        decode_text(data, encoding)
