"""Runs each contender once, checks its output on the topic, and says what it cost."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import sixteen_cores
from measure import measure
from report import MIB, Cost
from services import BINARIES, BROKERS, PARTITIONS, SCRATCH, Broker, Source, Tally

DATASET = "gold_adm_views"
SCRIPT = Path(__file__).with_name("usual_script.py")
NOTHING: Tally = {"upserts": 0, "tombstones": 0, "bytes": 0, "digest": 0, "key_digest": 0}


class Viewtide:
    """The binary, on topics and state of its own that are deleted afterwards. Settings not given are the defaults."""

    def __init__(
        self,
        broker: Broker,
        source: Source,
        views: int = 1,
        settings: dict[str, Any] | None = None,
        view_settings: dict[str, Any] | None = None,
        on_sixteen_cores: bool = False,
    ) -> None:
        self._broker = broker
        self._source = source
        self._view_settings = view_settings or {}
        self._on_sixteen_cores = on_sixteen_cores
        self._clean_up = ExitStack()
        self._prefix = self._clean_up.enter_context(broker.prefix())
        self.views = [f"v_findings_{number}" for number in range(views)]
        self.topic = self._prefix + self.views[0]
        self._config = SCRATCH / f"{self._prefix}toml"
        self._state = SCRATCH / f"{self._prefix}state"
        self._clean_up.callback(shutil.rmtree, self._state, ignore_errors=True)
        config = {
            "state_dir": str(self._state),
            "bigquery.project": "test-project",
            "bigquery.dataset": DATASET,
            "bigquery.endpoint": source.url,
            "bigquery.storage_endpoint": source.url,
            "bigquery.auth": "none",
            "kafka.brokers": BROKERS,
            "kafka.topic_prefix": self._prefix,
            "registry.url": os.environ["VIEWTIDE_REGISTRY"],
            **(settings or {}),
        }
        for view in self.views:
            for key, value in {"key": ["id"], **self._view_settings}.items():
                config[f"views.{view}.{key}"] = value
        self._config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in config.items()))

    def __enter__(self) -> "Viewtide":
        return self

    def __exit__(self, *_: object) -> None:
        self._clean_up.close()

    def first_load(self, save: Path | None = None, meanwhile: Callable[[int], None] | None = None) -> Cost:
        """The source must be on day 0. A first load has no change records."""
        return self._sync(
            self.views, [], {"pulled": self._source.rows}, self._source.everything, NOTHING, save, meanwhile
        )

    def resend(self) -> Cost:
        """The source must be on day 0. A resend has no change records."""
        return self._sync(self.views, ["--resend"], {"pulled": self._source.rows}, self._source.everything, NOTHING)

    def sync(self, pulled: int, sent: Tally, views: list[str] | None = None) -> Cost:
        """Each view must pull so many rows, and send exactly those records."""
        reported: dict[str, Any] = {"pulled": pulled}
        if "census_every" in self._view_settings:
            reported["censused"] = False
        return self._sync(views or self.views, [], reported, sent, changes=sent)

    def verify(self, rows: int) -> Cost:
        """Each view must have so many rows, and all of them must match the topic."""
        return self._run(["verify"], self.views, {"rows": rows, "matching": rows, "drifted": 0})

    def lose_state(self) -> None:
        shutil.rmtree(self._state)

    def _sync(
        self,
        views: list[str],
        flags: list[str],
        reported: dict[str, Any],
        sent: Tally,
        changes: Tally,
        save: Path | None = None,
        meanwhile: Callable[[int], None] | None = None,
    ) -> Cost:
        """`changes` are the records that must also have a change record, if the views have a changes topic."""
        topics = [self._prefix + view for view in views]
        changes_topics = [f"{topic}.changes" for topic in topics] if self._view_settings.get("changes") else []
        ends = {topic: self._broker.ends(topic) for topic in topics + changes_topics}
        cost = self._run(["sync", *flags], views, reported, meanwhile)
        if not cost.written:
            raise SystemExit(f"error: the kernel counts no writes in {SCRATCH}; put VIEWTIDE_CACHE on a local disk")
        for topic in topics:
            # Ends that have not moved prove that nothing was sent.
            if sent != NOTHING or self._broker.ends(topic) != ends[topic]:
                self._broker.require(topic, ends[topic], sent, save)
        for topic in changes_topics:
            # A delete's change record has a value too.
            count = changes["upserts"] + changes["tombstones"]
            expected = {"upserts": count, "tombstones": 0, "key_digest": changes["key_digest"]}
            self._broker.require(topic, ends[topic], expected)
        return replace(cost, state=sum(file.stat().st_size for file in self._state.rglob("*")) / MIB)

    def _run(
        self,
        arguments: list[str],
        views: list[str],
        reported: dict[str, Any],
        meanwhile: Callable[[int], None] | None = None,
    ) -> Cost:
        """Each view's report must have the values in `reported`."""
        command = [str(BINARIES / "viewtide"), "--config", str(self._config), *arguments, "--json", *views]
        if self._on_sixteen_cores:
            assert meanwhile is None, "only one thing can watch a process"
            threads = sixteen_cores.ThreadWatch()
            cost, printed = measure(command, self._source, threads.follow, sixteen_cores.environment())
            threads.require_network_threads()
            print(f"threads: {dict(sorted(threads.most_by_name.items()))}", file=sys.stderr)
            cost = replace(cost, threads=threads.most)
        else:
            cost, printed = measure(command, self._source, meanwhile)
        found = [{name: report.get(name) for name in reported} for report in json.loads(printed)["views"]]
        if found != [reported] * len(views):
            raise SystemExit(f"error: each view should have reported {reported}: {printed}")
        return cost


def floor(broker: Broker, source: Source, records: Path, tally: Tally, times: int = 1) -> Cost:
    """Sends the saved records, whose tally this is, so many times."""
    with broker.prefix() as prefix:
        topic = f"{prefix}floor"
        broker.create(topic)
        cost, printed = measure([str(BINARIES / "floor"), topic, str(records), str(times)], source)
        broker.require(topic, [0] * PARTITIONS, {name: count * times % 2**64 for name, count in tally.items()})
    # Its own clocks leave out the loading of the records. Its memory is mostly those records, and says nothing.
    return replace(cost, **json.loads(printed), memory=None)


def script(broker: Broker, source: Source) -> Cost:
    with broker.prefix() as prefix:
        topic = f"{prefix}script"
        view = f"test-project.{DATASET}.v_findings_0"
        broker.create(topic)
        # The stack installs no bytecode, and compiling the libraries must not count. -E allows it to be written.
        python = [sys.executable, "-E", "-X", f"pycache_prefix={SCRATCH / 'bytecode'}"]
        subprocess.run([*python, "-c", "import usual_script"], cwd=SCRIPT.parent, check=True)
        cost, _ = measure([*python, str(SCRIPT), source.url, view, topic], source)
        broker.require(topic, [0] * PARTITIONS, source.everything)
    return cost
