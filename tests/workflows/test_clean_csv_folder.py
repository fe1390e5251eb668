import openpyxl


def read_sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def test_each_csv_becomes_cleaned_sheet(project):
    source = project.write("in/a.csv", "id, amount\n007, -1.50\n\n007,-1.50\n")
    (project.directory / "in/B 2024.CSV").write_bytes("Title\ncity;n\nZürich;2\n".encode("utf-16"))
    project.write("in/notes.txt", "not a table")
    original = source.read_bytes()

    result = project.run("clean_csv_folder", {"folder": str(source.parent)})

    assert (result.status, result.outputs["rows"]) == ("ok", 2)
    assert read_sheets(result.outputs["workbook"]) == {
        "a": [("id", "amount"), ("007", -1.5)],
        "B 2024": [("city", "n"), ("Zürich", 2)],
    }
    assert source.read_bytes() == original


def test_malformed_csv_is_skipped_with_notice(project):
    project.write("in/bad.csv", 'a,b\n1,"open\n')
    project.write("in/good.csv", "a\n1\n")

    process = project.run_cli("run", "clean_csv_folder", "folder=in", "output=all.xlsx", "--json")

    assert (process.status, process.json["status"]) == (3, "degraded")
    sheets = read_sheets(project.directory / "all.xlsx")
    assert list(sheets) == ["good", "Notice"]
    assert "medium confidence" in sheets["Notice"][0][0]
    assert "bad.csv: line 2 opens a quote" in sheets["Notice"][1][0]


def test_existing_workbook_is_preserved_without_valid_input(project):
    workbook = project.write("all.xlsx", "old")
    directory = project.write("in/bad.csv", "").parent

    result = project.run("clean_csv_folder", {"folder": str(directory), "output": str(workbook)})

    assert result.status == "failed"
    assert "no table" in result.error.message
    assert "bad.csv: the file is empty" in result.error.message
    assert workbook.read_text() == "old"
