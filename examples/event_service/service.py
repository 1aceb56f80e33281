"""Open a ticket when a finding goes from open to fixed, or when an asset is retired. Each is opened exactly once."""

import argparse
import contextlib
import sqlite3

from feed import Feed, Record

GROUP = "security"


def handle_batch(feed: Feed, batch: Record, db: sqlite3.Connection) -> None:
    """Your code goes here. Both views have caught up, so one view's changes can be judged by the other's."""
    retired_assets = set()
    for asset_id, change in feed.changes(batch, "v_assets"):
        if change["op"] == "d":
            retired_assets.add(asset_id)
            name = change["before"]["name"] if change["before"] else asset_id
            open_ticket(db, batch, f"revoke the credentials of {name}")

    for finding_id, change in feed.changes(batch, "v_findings"):
        if not is_transition(change, "status", "open", "fixed"):
            continue
        asset_id = change["after"]["asset_id"]
        # A finding that was closed because its asset has gone has no fix to verify.
        if asset_id not in retired_assets:
            open_ticket(db, batch, f"verify the fix of {finding_id} on {asset_id}")


def is_transition(change: Record, column: str, old: str, new: str) -> bool:
    # `before` is null if viewtide cannot tell the old row, as after another producer's record.
    if column not in change["changed"] or change["before"] is None:
        return False
    return bool(change["before"][column] == old and change["after"][column] == new)


def open_ticket(db: sqlite3.Connection, batch: Record, summary: str) -> None:
    db.execute("INSERT INTO tickets (batch, summary) VALUES (?, ?)", (batch["batch"], summary))


def print_tickets(db: sqlite3.Connection, batch: Record) -> None:
    for number, summary in db.execute("SELECT id, summary FROM tickets WHERE batch = ?", (batch["batch"],)):
        print(f"ticket {number}: {summary}")
    print(f"handled batch {batch['batch']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--registry", required=True)
    parser.add_argument("--db", required=True, help="the SQLite file that holds the tickets and the positions")
    parser.add_argument("groups_topic")
    args = parser.parse_args()

    db = sqlite3.connect(args.db)
    db.execute("CREATE TABLE IF NOT EXISTS tickets (id INTEGER PRIMARY KEY, batch, summary)")
    feed = Feed(args.brokers, args.registry, db)
    for batch in feed.complete_batches(args.groups_topic, GROUP):
        handle_batch(feed, batch, db)
        # The tickets and the positions are one transaction, so a kill at any point keeps both or neither.
        db.commit()
        print_tickets(db, batch)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
