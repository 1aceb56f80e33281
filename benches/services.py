"""The source and the broker, as the benchmark drives them."""

import json
import os
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

BINARIES = Path(os.environ["BENCH_BINARIES"])
SCRATCH = Path(os.environ["BENCH_SCRATCH"])
BROKER_PID = int(os.environ["BENCH_BROKER_PID"])
BROKERS = os.environ["VIEWTIDE_BROKERS"]
RIG = BINARIES / "viewtide-rig"
# As viewtide creates its topics. The lag keeps the log cleaner out of the measurements.
PARTITIONS = 6
TOPIC_CONFIG = {"cleanup.policy": "compact", "min.compaction.lag.ms": str(7 * 86_400_000)}
PATIENCE_SECONDS = 60

# The number of upserts and tombstones, their bytes, a digest of their keys and values, and one of the keys.
type Tally = dict[str, int]


class Source:
    """The scripted BigQuery server, in its own process, on day 0."""

    def __init__(self, rows: int, *flags: str) -> None:
        self.rows = rows
        command = [str(RIG), "source", str(rows), *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = self._answer()
        self.everything = self.move_to(0)

    def move_to(self, *day_and_stamp: int) -> Tally:
        """What a run must then send, if one ran the day before."""
        print(*day_and_stamp, file=self.process.stdin, flush=True)
        return dict(json.loads(self._answer()))

    def _answer(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline().strip())

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


class Broker:
    def __init__(self) -> None:
        self._admin = AdminClient({"bootstrap.servers": BROKERS, "log_level": 0})
        settings = {"group.id": "bench", "isolation.level": "read_uncommitted", "log_level": "0"}
        self._consumer = Consumer({"bootstrap.servers": BROKERS, **settings})
        self._committed = Consumer({"bootstrap.servers": BROKERS, **settings, "isolation.level": "read_committed"})

    @contextmanager
    def prefix(self) -> Iterator[str]:
        """A new prefix, whose topics are deleted afterwards."""
        prefix = f"bench_{uuid.uuid4().hex[:8]}."
        try:
            yield prefix
        finally:
            names = [name for name in self._topics() if name.startswith(prefix)]
            for deletion in self._admin.delete_topics(names).values() if names else []:
                deletion.result()

    def create(self, topic: str) -> None:
        self._admin.create_topics([NewTopic(topic, PARTITIONS, config=TOPIC_CONFIG)])[topic].result()
        while topic not in self._topics():
            time.sleep(0.05)

    def ends(self, topic: str) -> list[int]:
        if topic not in self._topics():
            return [0] * PARTITIONS
        partitions = (TopicPartition(topic, partition) for partition in range(PARTITIONS))
        return [self._consumer.get_watermark_offsets(it, PATIENCE_SECONDS)[1] for it in partitions]

    def has_records(self, topic: str) -> bool:
        try:
            return any(self.ends(topic))
        except KafkaException:
            # It is still being created.
            return False

    def require(self, topic: str, offsets: list[int], expected: Tally, save: Path | None = None) -> None:
        """Ends the benchmark unless the topic has this tally from these offsets on, as far as it is given."""
        self._wait_for_markers(topic)
        command = [str(RIG), "tally", topic, *map(str, offsets), *(["--save", str(save)] if save else [])]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        if {name: found[name] for name in expected} != expected:
            where = f"{topic} holds the wrong records from the offsets {offsets} to {self.ends(topic)}"
            raise SystemExit(f"error: {where}\n  expected {expected}\n  found    {found}")

    def stall(self, seconds: float) -> None:
        os.kill(BROKER_PID, signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            os.kill(BROKER_PID, signal.SIGCONT)

    def _wait_for_markers(self, topic: str) -> None:
        """A commit returns before the broker has written its markers, and a reader sees its records only after them."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for partition, end in enumerate(self.ends(topic)):
            while self._committed.get_watermark_offsets(TopicPartition(topic, partition), PATIENCE_SECONDS)[1] < end:
                if time.monotonic() > deadline:
                    raise SystemExit(f"error: {topic} has a transaction that was left open")
                time.sleep(0.05)

    def _topics(self) -> list[str]:
        return list(self._admin.list_topics(timeout=PATIENCE_SECONDS).topics)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
