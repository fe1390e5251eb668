import sys

import pytest

from skillway import Signature, UsageError
from skillway.registry.search import SearchIndex


def make_signature(name, description, **options):
    return Signature(name, "read", {}, {}, description=description, **options)


CATALOGUE = [
    make_signature("exchange_rate", "Look up today's rate for a currency.", domain="finance"),
    make_signature(
        "export_sales_report",
        "Build the sales report as a PDF.",
        domain="reports",
        aliases=("导出销售报表",),
        avoid_when=("they ask about the weather",),
    ),
    make_signature("weather", "Get the forecast for a city.", use_when=("查询天气预报",)),
    make_signature(
        "email_send", "Send a message.", examples=({"request": "write to my accountant"},)
    ),
    make_signature(
        "PDFTables", "Extract what is printed in a grid.", examples=("read the invoice",)
    ),
    make_signature("report", "Report on a report, as a report of reports.", aliases=("sales",)),
]


def find_names(index, query, **options):
    return [match.name for match in index.find_matches(query, **options)]


@pytest.fixture
def index(tmp_path):
    return SearchIndex(CATALOGUE, tmp_path, "none")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what are the RATES of these currencies?", "exchange_rate"),
        ("something about finance", "exchange_rate"),
        ("请帮我导出去年的销售报表", "export_sales_report"),
        ("明天北京的天气怎么样", "weather"),
        ("tell my accountant", "email_send"),
        ("invoices", "PDFTables"),
        ("ｔａｂｌｅｓ", "PDFTables"),
        ("提取pdf里的tables", "PDFTables"),
    ],
)
def test_all_signature_fields_are_indexed(index, query, expected):
    assert find_names(index, query)[0] == expected


def test_avoid_when_is_not_indexed(index):
    assert find_names(index, "weather") == ["weather"]


def test_exact_name_or_alias_ranks_first(index):
    assert find_names(index, "Sales")[0] == "report"
    assert find_names(index, "export_sales_report")[0] == "export_sales_report"


def test_unrelated_signatures_are_excluded(index):
    assert find_names(index, "could you juggle?") == []


def test_filters_apply_before_limit(index):
    assert find_names(index, "report", limit=1, domain="Reports") == ["export_sales_report"]
    matches = find_names(index, "report", limit=1, predicate=lambda match: match.name != "report")
    assert matches == ["export_sales_report"]


def test_empty_query_lists_domain(index):
    assert find_names(index, "", domain="finance") == ["exchange_rate"]


def test_empty_catalogue_has_no_matches(tmp_path):
    assert SearchIndex([], tmp_path).find_matches("anything") == []


def test_configured_model_that_fails_to_load_raises(tmp_path):
    with pytest.raises(UsageError, match="cannot load the embedding model"):
        SearchIndex(CATALOGUE, tmp_path, str(tmp_path))


def test_search_falls_back_to_bm25_without_default_model(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skillway.registry.search.embeddings", None)
    assert find_names(SearchIndex(CATALOGUE, tmp_path), "forecast") == ["weather"]


def test_embeddings_match_without_shared_terms_and_corrupt_cache_is_rebuilt(tmp_path):
    pytest.importorskip("onnxruntime")
    request = "is it going to rain in Oslo?"
    assert find_names(SearchIndex(CATALOGUE, tmp_path, "none"), request) == []
    index = SearchIndex(CATALOGUE, tmp_path)
    assert find_names(index, request)[0] == "weather"
    assert find_names(index, "请帮我导出去年的销售报表") == ["export_sales_report"]

    [cache_file] = tmp_path.iterdir()
    mtime = cache_file.stat().st_mtime_ns
    SearchIndex(CATALOGUE, tmp_path)
    assert cache_file.stat().st_mtime_ns == mtime
    cache_file.write_bytes(cache_file.read_bytes()[:100])
    assert find_names(SearchIndex(CATALOGUE, tmp_path), request)[0] == "weather"
