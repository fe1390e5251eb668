import pytest

from skills.web.mock_server import make_response

TEXT = "Artikel;Lager\nTürgriff;Köln\n"


@pytest.mark.parametrize(
    ("encoding", "parameter"),
    [
        ("cp1252", ""),
        ("utf-16", ""),
        ("mac_roman", "; charset=macintosh"),
        ("utf-8", "; charset=utf8mb4"),
        ("cp1252", "; charset=unknown"),
    ],
)
def test_body_uses_declared_or_detected_encoding(project, site, encoding, parameter):
    url = site.add_route(
        "/a", make_response(TEXT.encode(encoding), content_type=f"text/csv{parameter}")
    )
    assert project.run("http_get", {"url": url}).outputs["text"] == TEXT


def test_body_that_contradicts_its_charset_fails(project, site):
    url = site.add_route(
        "/a", make_response(TEXT.encode("cp1252"), content_type="text/csv; charset=UTF-8")
    )
    error = project.run("http_get", {"url": url}).error
    assert error.code == "PARSE_FAILED"
    assert "line 2 is not utf-8" in error.message
    assert "format: file" in error.message
