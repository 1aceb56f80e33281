import contextlib
import signal
import sqlite3
import sys

from sandbox import BROKERS, PATIENCE_SECONDS, REGISTRY, ROOT, Sandbox

SERVICE = ROOT / "examples/event_service/service.py"

# Runs the service, which gets SIGKILL instead of making the nth call of one of its functions.
KILLER = """
import itertools, os, signal, sys
folder, name, nth = sys.argv[1:4]
del sys.argv[1:4]
sys.path.insert(0, folder)
import service
real, calls = getattr(service, name), itertools.count(1)
def fatal(*args):
    if next(calls) == int(nth):
        os.kill(os.getpid(), signal.SIGKILL)
    real(*args)
setattr(service, name, fatal)
service.main()
"""

DAY_2 = [
    "revoke the credentials of host-024.example.com",
    "verify the fix of F-0001 on A-002",
    "verify the fix of F-0002 on A-003",
    "verify the fix of F-0003 on A-004",
]


class EventService(Sandbox):
    def setUp(self):
        super().setUp()
        self.db = self.folder / "tickets.db"
        addresses = ["--brokers", BROKERS, "--registry", REGISTRY]
        self.arguments = [*addresses, "--db", self.db, f"{self.dataset}.viewtide_groups"]
        self.load_day(1)
        self.sync("v_findings", "v_assets")
        self.load_day(2)

    def serve(self):
        return self.start(sys.executable, SERVICE, *self.arguments)

    def serve_until_killed_at(self, function, nth):
        service = self.start(sys.executable, "-c", KILLER, SERVICE.parent, function, str(nth), *self.arguments)
        self.assertEqual(service.process.wait(PATIENCE_SECONDS), -signal.SIGKILL)

    def wait_for_batch(self, service, number):
        service.wait_until(lambda lines: f"handled batch {number}" in lines, True)

    def tickets(self, batch):
        with contextlib.closing(sqlite3.connect(self.db)) as db:
            return sorted(row[0] for row in db.execute("SELECT summary FROM tickets WHERE batch = ?", (batch,)))

    def test_it_acts_on_transitions_once_both_views_have_caught_up(self):
        # The findings of day 2 are on their topic before the service starts, but their batch is not complete.
        self.sync("v_findings")
        service = self.serve()
        self.wait_for_batch(service, 1)
        self.assertEqual(service.lines, ["handled batch 1"])

        # Had the service not waited, it would have opened a ticket for F-0002, whose asset this retires.
        self.sql("DELETE FROM assets WHERE n = 3")
        self.sync("v_assets")
        self.wait_for_batch(service, 2)
        expected = ["revoke the credentials of host-003.example.com", DAY_2[0], DAY_2[1], DAY_2[3]]
        self.assertEqual(self.tickets(2), expected)

        # Only F-0005 goes from open to fixed. F-0001 is reopened, and F-0200 arrives fixed.
        self.sql("""
            UPDATE findings SET status = IF(n = 1, 'open', 'fixed'), changed_at = today FROM calendar WHERE n IN (1, 5);
            INSERT INTO findings SELECT 200, 'low', 'fixed', TIMESTAMP(today), today FROM calendar;
        """)
        self.sync("v_findings", "v_assets")
        self.wait_for_batch(service, 3)
        self.assertEqual(service.lines[-2:], ["ticket 5: verify the fix of F-0005 on A-006", "handled batch 3"])
        self.assertEqual(len(self.tickets(3)), 1)

    def test_it_opens_each_ticket_once_although_it_is_killed_before_and_after_its_commit(self):
        self.sync("v_findings", "v_assets")
        self.serve_until_killed_at("open_ticket", 3)
        self.assertEqual(self.tickets(2), [])
        self.serve_until_killed_at("print_tickets", 1)
        self.assertEqual(self.tickets(2), DAY_2)

        # This batch changes nothing, and names the same offsets again.
        self.sync("v_findings", "v_assets")
        service = self.serve()
        self.wait_for_batch(service, 3)
        self.assertEqual(service.lines, ["handled batch 3"])
        self.assertEqual([self.tickets(batch) for batch in (1, 2, 3)], [[], DAY_2, []])
