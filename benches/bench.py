"""The benchmark's scenarios. scripts/bench runs this."""

import os
import sys
import time
from functools import partial

import flink_sink
import options
from contenders import NOTHING, Viewtide, floor, script
from measure import is_running
from report import BETWEEN_LARGE, BETWEEN_SMALL, FLINK, FLINK_START, Results
from services import SCRATCH, Broker, Source

VIEWS = 43
# viewtide runs this many views at a time.
CONCURRENT_VIEWS = 8
IDLE_ROWS = 1000
# viewtide gives up on a broker that is silent for 30 s.
STALL_SECONDS = 20
# The broker removes the files of a deleted topic after a minute.
ROOM_SECONDS = 150
HASH_KEY = "the key of the benchmark, which is no secret"
RECORDS = SCRATCH / "records"


class Bench:
    """One public method for each scenario."""

    def __init__(self, given: options.Options, source: Source) -> None:
        self.given = given
        self.source = source
        self.broker = Broker()
        self.results = Results()
        # Not counted: it warms the broker, makes the source's messages, and gives the floor its records.
        with Viewtide(self.broker, source) as viewtide:
            viewtide.first_load(save=RECORDS)

    def daily(self) -> None:
        for _ in range(self.given.repeats):
            self._days(self.source, "", deltas=1, rebuild=True)

    def hashed(self) -> None:
        """The two loads take turns, so that a noisy minute weighs on both."""
        rows = self.source.rows
        settings = {"hash_key": HASH_KEY, "defaults.hash_columns": ["host", "address"]}
        with Source(rows, "--hash-key", HASH_KEY) as hashed_source:
            for _ in range(self.given.repeats):
                with Viewtide(self.broker, self.source) as viewtide:
                    self.results.add("unhashed first load", rows, viewtide.first_load())
                with Viewtide(self.broker, hashed_source, settings=settings) as viewtide:
                    self.results.add("hashed first load", rows, viewtide.first_load())

    def changes(self) -> None:
        for _ in range(self.given.repeats):
            self._with_and_without_changes(self.source, "", deltas=1)

    def changes_large(self) -> None:
        with Source(self.source.rows * 10) as source:
            self._with_and_without_changes(source, " x10", deltas=self.given.repeats)

    def churn(self) -> None:
        with Source(self.source.rows, "--edited-percent", "20") as source:
            for _ in range(self.given.slow_repeats):
                with Viewtide(self.broker, source) as viewtide:
                    viewtide.first_load()
                    self.results.add("resend", source.rows, viewtide.resend())
                    changes = source.move_to(1)
                    self.results.add("delta of 20%", source.rows, viewtide.sync(changes["upserts"], changes))
                source.move_to(0)

    def script(self) -> None:
        for _ in range(self.given.slow_repeats):
            self.results.add("script", self.source.rows, script(self.broker, self.source))

    def flink(self) -> None:
        """Its start-up is the same job on one row."""
        with Source(1) as one_row:
            for _ in range(self.given.slow_repeats):
                self.results.add(FLINK_START, one_row.rows, flink_sink.first_load(self.broker, one_row))
                self.results.add(FLINK, self.source.rows, flink_sink.first_load(self.broker, self.source))

    def large(self) -> None:
        with Source(self.source.rows * 10) as source:
            for _ in range(self.given.slow_repeats):
                self._days(source, " x10", deltas=self.given.repeats, rebuild=False)

    def between(self) -> None:
        """The two views take turns, so that a noisy minute weighs on both."""
        edits = self.source.rows // 1000
        flags = ["--scattered-edits", str(edits)]
        settings = {"census_every": "1d"}
        with (
            Source(edits * 100, *flags) as small_source,
            Source(edits * 20_000, *flags) as large_source,
            Viewtide(self.broker, small_source, view_settings=settings) as small,
            Viewtide(self.broker, large_source, view_settings=settings) as large,
        ):
            small.first_load()
            self.results.add("first load x20", large_source.rows, large.first_load())
            for day in range(1, self.given.runs_between + 1):
                for run, source, viewtide in (BETWEEN_SMALL, small_source, small), (BETWEEN_LARGE, large_source, large):
                    # The window starts at the watermark, so it also has the edits of the day before.
                    self.results.add(run, source.rows, viewtide.sync(2 * edits, source.move_to(day)))

    def stall(self) -> None:
        for _ in range(self.given.slow_repeats):
            with Viewtide(self.broker, self.source) as viewtide:
                cost = viewtide.first_load(meanwhile=partial(self._stall, viewtide.topic))
                self.results.add("stalled broker", self.source.rows, cost)

    def wide(self) -> None:
        with Source(self.source.rows // 100, "--wide") as source:
            for _ in range(self.given.slow_repeats):
                with Viewtide(self.broker, source) as viewtide:
                    self.results.add("100 KB rows", source.rows, viewtide.first_load())

    def many(self) -> None:
        with Source(self.source.rows // 20) as source:
            for _ in range(self.given.slow_repeats):
                with Viewtide(self.broker, source, VIEWS, on_sixteen_cores=True) as viewtide:
                    self.results.add(f"{VIEWS} views at once", source.rows * VIEWS, viewtide.first_load())

    def idle(self) -> None:
        with Source(IDLE_ROWS) as source, Viewtide(self.broker, source, VIEWS) as viewtide:
            viewtide.first_load()
            # Each takes a moment, so they can be repeated more often.
            for _ in range(self.given.repeats * 3):
                for run, views in (("1 idle view", viewtide.views[:1]), (f"{VIEWS} idle views", viewtide.views)):
                    self.results.add(run, source.rows * len(views), viewtide.sync(source.rows // 100, NOTHING, views))

    def eight(self) -> None:
        with (
            Source(self.source.rows * 2) as source,
            Viewtide(self.broker, source, CONCURRENT_VIEWS, on_sixteen_cores=True) as viewtide,
        ):
            suffix = f" of {CONCURRENT_VIEWS} views"
            keys = source.rows * CONCURRENT_VIEWS
            self.results.add(f"first load{suffix}", keys, viewtide.first_load())
            left = self._deltas(viewtide, source, f"delta{suffix}", days=1)
            self.results.add(f"restamp{suffix}", keys, viewtide.sync(left, source.move_to(1, 2)))

    def huge(self) -> None:
        with Source(self.source.rows * 30) as source, Viewtide(self.broker, source, on_sixteen_cores=True) as viewtide:
            add = self.results.add
            add("first load x30", source.rows, viewtide.first_load())
            left = self._deltas(viewtide, source, "delta x30", days=1)
            add("restamp x30", source.rows, viewtide.sync(left, source.move_to(1, 2)))
            # A restamp sends nothing, so the topic still has the dates from before it.
            source.move_to(1)
            viewtide.lose_state()
            add("rebuild x30", source.rows, viewtide.sync(left, NOTHING))
            add("verify x30", source.rows, viewtide.verify(left))

    def narrow(self) -> None:
        with (
            Source(self.source.rows * 100, "--narrow") as source,
            Viewtide(self.broker, source, on_sixteen_cores=True) as viewtide,
        ):
            self.results.add("first load x100, narrow", source.rows, viewtide.first_load())
            self._deltas(viewtide, source, "delta x100, narrow", days=1)

    def _days(self, source: Source, suffix: str, deltas: int, rebuild: bool) -> None:
        """The floor, then the life of one topic. They take turns, so that a noisy minute weighs on both."""
        rows = source.rows
        add = self.results.add
        add(
            f"floor{suffix}",
            rows,
            floor(self.broker, source, RECORDS, self.source.everything, rows // self.source.rows),
        )
        with Viewtide(self.broker, source) as viewtide:
            add(f"first load{suffix}", rows, viewtide.first_load())
            if rebuild:
                viewtide.lose_state()
                add(f"rebuild{suffix}", rows, viewtide.sync(rows, NOTHING))
            left = self._deltas(viewtide, source, f"delta{suffix}", deltas)
            # Every row is then on one date.
            add(f"restamp{suffix}", rows, viewtide.sync(left, source.move_to(deltas, deltas + 1)))
        source.move_to(0)

    def _deltas(self, viewtide: Viewtide, source: Source, run: str, days: int) -> int:
        """Runs once on each day from day 1 on, and returns how many rows the source then has."""
        left = source.rows
        for day in range(1, days + 1):
            changes = source.move_to(day)
            left -= changes["tombstones"]
            self.results.add(run, source.rows * len(viewtide.views), viewtide.sync(changes["upserts"], changes))
        return left

    def _with_and_without_changes(self, source: Source, suffix: str, deltas: int) -> None:
        for label, settings in (("without changes", {}), ("with changes", {"changes": True})):
            with Viewtide(self.broker, source, view_settings=settings) as viewtide:
                self.results.add(f"first load{suffix} {label}", source.rows, viewtide.first_load())
                self._deltas(viewtide, source, f"delta{suffix} {label}", deltas)
            source.move_to(0)

    def _stall(self, topic: str, pid: int) -> None:
        """Stops the broker as soon as records arrive."""
        while is_running(pid) and not self.broker.has_records(topic):
            time.sleep(0.02)
        self.broker.stall(STALL_SECONDS)


def wait_for_room(given: options.Options, scenario: str) -> None:
    """The topics of the scenario before may still be on the disk."""
    deadline = time.monotonic() + ROOM_SECONDS
    while shortage := given.shortage(scenario):
        if time.monotonic() > deadline:
            raise SystemExit(f"error: {shortage}")
        time.sleep(1)


def main() -> None:
    given = options.parse()
    with Source(given.rows) as source:
        size = source.everything["bytes"] / source.rows
        print(f"{source.rows:,} rows of 30 columns and {size:.0f} bytes; load average {os.getloadavg()[0]:.1f}")
        bench = Bench(given, source)
        try:
            for scenario in given.scenarios:
                wait_for_room(given, scenario)
                getattr(bench, scenario)()
        finally:
            # An interrupted run still shows what it has measured.
            all_met = bench.results.show()
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
