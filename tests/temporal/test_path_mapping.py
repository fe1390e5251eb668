"""Only file references are mapped between the project directories of a caller and a worker."""

from pathlib import Path

INSPECTION_SKILL = """
    from skillway import InputPath, skill

    @skill(effect="read")
    def inspect_arguments(texts: list[str], path: InputPath) -> dict:
        # Reversed text cannot be mapped back on its way to the caller.
        return {
            "reversed": [text[::-1] for text in texts],
            "echoed": texts,
            "reversed_path": str(path)[::-1],
            "content": path.read_text(),
        }
"""
WORKFLOW = """
    inputs: {texts: array}
    steps:
      make: {skill: make_file, with: {text: content}}
      inspect:
        skill: inspect_arguments
        with: {texts: "${{ inputs.texts }}", path: "${{ steps.make.text }}"}
    outputs:
      received: ${{ steps.inspect }}
      file: ${{ steps.make.text }}
      host: ${{ (inputs.texts[0] | split('/'))[2] }}
"""


def test_text_with_a_project_path_is_unchanged_and_file_references_are_mapped(fleet):
    fleet.write("skills/inspection.py", INSPECTION_SKILL)
    caller, worker = fleet.caller, fleet.start_worker()
    texts = [
        f"https://example.com{caller.directory}/login",
        f"https://example.com{worker.directory}/login",
        f"see {caller.directory}/workflows/w.yaml",
        f"{caller.directory}/absent is not a file",
        f"{caller.directory}-backup/a.txt",
        "skillway://project/a.txt",
    ]
    outputs = caller.run(WORKFLOW, {"texts": texts}).outputs
    received, file = outputs["received"], Path(outputs["file"])
    assert [text[::-1] for text in received["reversed"]] == received["echoed"] == texts
    assert (outputs["host"], received["content"]) == ("example.com", "content")
    assert Path(received["reversed_path"][::-1]).is_relative_to(worker.directory)
    assert (file.is_relative_to(caller.directory), file.read_text()) == (True, "content")
