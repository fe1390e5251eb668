import gc

import pytest

from skillway import Engine, skill

WORKFLOW = """
steps:
  top: {skill: return_one}
  left: {skill: return_one, needs: [top]}
  right: {skill: return_one, needs: [top], foreach: [1, 2]}
"""


@skill(effect="read")
async def return_one() -> int:
    """Return 1."""
    return 1


@pytest.mark.parametrize("durable", [True, False])
def test_finished_run_is_freed_without_garbage_collector(tmp_path, durable):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/fork.yaml").write_text(WORKFLOW)
    with Engine(tmp_path, skills=[return_one], durable=durable) as engine:
        engine.run("fork")
        gc.collect()
        gc.disable()
        try:
            assert all(engine.run("fork").status == "ok" for _ in range(200))
            # Threads left running by other tests may create some cyclic garbage.
            assert gc.collect() < 1_000
        finally:
            gc.enable()
