from contextlib import closing
from pathlib import Path

import pypdfium2

from skills.reports.pdf_reader import read_text
from skills.web.mock_server import make_response, needs_browser, respond_in_order, serve_http


def count_images(pdf):
    object_types = [pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        return sum(len(list(page.get_objects(object_types))) for page in document)


@needs_browser
def test_page_failure_degrades_only_its_screenshot(project):
    with serve_http() as site:
        shop = site.add_route(
            "/shop", respond_in_order("<title>The shop</title>Tea", make_response("", 503))
        )
        news = site.add_route(
            "/news", respond_in_order("<title>The news</title>Rain", make_response("", 404))
        )
        first, second = (
            project.run("snapshot_pages", {"urls": [news, shop]}, accept="low") for _ in range(2)
        )

    assert (first.status, count_images(first.outputs["report"])) == ("ok", 2)
    assert f"{shop} The shop" in read_text(first.outputs["report"])

    missing, cached = second.outputs["pictures"]
    assert (second.tag, missing, count_images(second.outputs["report"])) == ("low", None, 1)
    assert Path(cached).read_bytes() == Path(first.outputs["pictures"][1]).read_bytes()
    text = read_text(second.outputs["report"])
    assert "its picture is an earlier one" in text
    assert "404 Not Found" in text


def test_missing_browser_fails_the_run(project):
    project.write(".env", "SKILLWAY_BROWSER=no-such-browser")
    with serve_http() as site:
        assert project.run("snapshot_pages", {"urls": [site.url]}).error.code == "NOT_CONFIGURED"
