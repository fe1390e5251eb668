"""Inventory, payment and shipping skills, backed by one SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from skillway import Context, SkillError, skill

DATABASE_PATH = Path(__file__).parents[1] / "output" / "shop.sqlite"
COUNTRIES = ("DE", "FR", "GB", "US")
SCHEMA = """
    CREATE TABLE IF NOT EXISTS items (name PRIMARY KEY, cents, stocked);
    CREATE TABLE IF NOT EXISTS reservations (id PRIMARY KEY, item, quantity);
    CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, cents, refunded DEFAULT FALSE);
    CREATE TABLE IF NOT EXISTS shipments (id INTEGER PRIMARY KEY, reservation, country);
    CREATE VIEW IF NOT EXISTS stock AS
        SELECT name, cents, stocked - coalesce(sum(quantity), 0) AS available
        FROM items LEFT JOIN reservations ON item = name GROUP BY name;
    INSERT OR IGNORE INTO items VALUES ('lamp', 3990, 20), ('desk', 44900, 5);
"""


@dataclass
class Reservation:
    reservation: str
    cents: int


@dataclass
class ShopSummary:
    available: dict[str, int]
    taken_cents: int
    refunded_cents: int
    shipments: int


@contextmanager
def open_transaction() -> Iterator[sqlite3.Connection]:
    DATABASE_PATH.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(DATABASE_PATH)) as connection, connection:
        connection.executescript(SCHEMA)
        yield connection


@skill(effect="idempotent", errors=["OUT_OF_STOCK"])
def reserve_stock(item: str, quantity: int, ctx: Context) -> Reservation:
    """Set items aside for an order, and price them."""
    # Every attempt of a step has the same idempotency key, so a retry does not reserve twice.
    key = ctx.idempotency_key
    with open_transaction() as connection:
        connection.execute(
            "INSERT OR IGNORE INTO reservations VALUES (?, ?, ?)", (key, item, quantity)
        )
        cursor = connection.execute("SELECT cents, available FROM stock WHERE name = ?", (item,))
        cents, remaining = cursor.fetchone() or (0, -quantity)
        if remaining < 0:
            raise SkillError("OUT_OF_STOCK", f"only {remaining + quantity} of {item} are in stock")
    return Reservation(key, cents * quantity)


@skill(effect="idempotent")
def release_stock(reservation: str) -> None:
    """Put reserved items back on sale."""
    with open_transaction() as connection:
        connection.execute("DELETE FROM reservations WHERE id = ?", (reservation,))


@skill(effect="once")
def take_payment(cents: int) -> int:
    """Charge the customer, and return the payment's number."""
    with open_transaction() as connection:
        return connection.execute("INSERT INTO payments (cents) VALUES (?)", (cents,)).lastrowid


@skill(effect="idempotent")
def refund_payment(payment: int) -> None:
    """Give a payment back."""
    with open_transaction() as connection:
        connection.execute("UPDATE payments SET refunded = TRUE WHERE id = ?", (payment,))


@skill(effect="once", errors=["NO_CARRIER"])
def book_shipping(reservation: str, country: str) -> int:
    """Send reserved items, and return the shipment's number."""
    if country.upper() not in COUNTRIES:
        raise SkillError("NO_CARRIER", f"we ship to {', '.join(COUNTRIES)}, not to {country}")
    with open_transaction() as connection:
        statement = "INSERT INTO shipments (reservation, country) VALUES (?, ?)"
        return connection.execute(statement, (reservation, country.upper())).lastrowid


@skill(effect="read")
def shop_books() -> ShopSummary:
    """Show the stock, the takings and the number of shipments."""
    with open_transaction() as connection:
        available = dict(connection.execute("SELECT name, available FROM stock"))
        cents = dict(
            connection.execute("SELECT refunded, sum(cents) FROM payments GROUP BY refunded")
        )
        (shipments,) = connection.execute("SELECT count(*) FROM shipments").fetchone()
    return ShopSummary(available, cents.get(False, 0), cents.get(True, 0), shipments)
