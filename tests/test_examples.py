import shutil
import subprocess
import sys

import pytest

from support import ROOT

EXAMPLES = ROOT / "examples"
INITIAL_STATE = {
    "available": {"desk": 5, "lamp": 20},
    "taken_cents": 0,
    "refunded_cents": 0,
    "shipments": 0,
}


@pytest.fixture
def shop(project):
    ignore = shutil.ignore_patterns("output", ".skillway")
    source = EXAMPLES / "order_with_undo"
    shutil.copytree(source, project.directory, dirs_exist_ok=True, ignore=ignore)
    return project


def place_order(shop, item="lamp", quantity=2, country="DE", **options):
    return shop.run(
        "place_order", {"item": item, "quantity": quantity, "country": country}, **options
    )


def get_state_changes(shop):
    state = shop.run("shop_books").outputs
    return {name: value for name, value in state.items() if value != INITIAL_STATE[name]}


def test_small_order_ships(shop):
    assert shop.engine.check() == []
    assert place_order(shop).outputs == {"paid_cents": 7980, "shipment": 1}
    stock = {"desk": 5, "lamp": 18}
    assert get_state_changes(shop) == {"available": stock, "taken_cents": 7980, "shipments": 1}


@pytest.mark.parametrize(
    ("options", "code", "expected"),
    [
        ({"country": "AQ"}, "NO_CARRIER", {"refunded_cents": 7980}),
        ({"fail": {"payment": "DECLINED"}}, "DECLINED", {}),
        ({"quantity": 21}, "OUT_OF_STOCK", {}),
    ],
)
def test_failed_order_is_undone(shop, options, code, expected):
    assert place_order(shop, **options).error.code == code
    assert get_state_changes(shop) == expected


def test_large_order_requires_approval_before_payment(shop):
    assert place_order(shop, "desk", run_id="big").status == "waiting"
    assert get_state_changes(shop) == {"available": {"desk": 3, "lamp": 20}}
    assert shop.run_cli("approve", "big", "review").status == 0
    assert get_state_changes(shop)["taken_cents"] == 89800


def test_denied_order_releases_stock(shop):
    waiting = place_order(shop, "desk")
    assert shop.engine.approve(waiting.run_id, "review", deny=True).error.code == "APPROVAL_DENIED"
    assert get_state_changes(shop) == {}


def test_embedding_example_runs_without_writing_files(tmp_path):
    command = [sys.executable, EXAMPLES / "embedding.py"]
    rate, ok, rejected, degraded = subprocess.check_output(
        command, cwd=tmp_path, text=True
    ).splitlines()
    assert (rate, ok) == ("rate: 1.25", "ok: {'price': 100.0}")
    assert rejected.startswith("refused: This result has low confidence.")
    assert degraded.startswith("degraded: {'price': 80}")
    assert list(tmp_path.iterdir()) == []
