"""What both consumers go through: three days of the source, each compared, with an aborted transaction between them."""

import json
import subprocess
import time
from dataclasses import dataclass, field

from confluent_kafka import Consumer, Producer, TopicPartition

import source
from sandbox import BINARY, BROKERS, PATIENCE_SECONDS, REGISTRY, Sandbox

COMPOSITE = ["part", "moment"]


@dataclass
class View:
    name: str
    key: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    without: list[str] = field(default_factory=list)

    @property
    def columns(self):
        return {name: ty for name, ty in source.COLUMNS.items() if name not in self.without}

    def toml(self):
        settings = self.settings | {"source": "t", "key": self.key, "exclude_columns": self.without}
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        return "\n".join([f"[views.{json.dumps(self.name)}]", *lines])


class Scenario(Sandbox):
    def configure(self, views, services=f'kafka.brokers = "{BROKERS}"\nregistry.url = "{REGISTRY}"'):
        self.views = views
        self.files = self.folder / "files"
        self.config = self.folder / "viewtide.toml"
        # The emulator sends an ARRAY<JSON> in the right form only over REST.
        # With one partition, a consumer that has a later day has also passed the aborted records.
        self.config.write_text(f"""
            state_dir = "state"
            {services}
            defaults = {{ cursor = false, partitions = 1, max_delete_percent = 100 }}
            [bigquery]
            project = "test-project"
            dataset = "{self.dataset}"
            endpoint = "${{VIEWTIDE_BIGQUERY}}"
            storage_endpoint = "${{VIEWTIDE_STORAGE}}"
            auth = "none"
            read = "rest"
            {"\n".join(view.toml() for view in views)}
        """)

    def topic(self, view):
        return f"{self.dataset}.{view.name}"

    def write_files(self, consumer):
        command = [BINARY, "--config", self.config, "schemas", "--for", consumer, "--out", self.files, "--json"]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    def first_day(self, consumer):
        self.sql(source.day_sql(source.DAYS[0]))
        self.sync()
        done = self.write_files(consumer)
        self.assertEqual(done.returncode, 0, done.stderr)

    def assert_refused(self, consumer, columns, setting):
        self.sql(source.day_sql({}))
        done = self.write_files(consumer)
        self.assertEqual(done.returncode, 1, done.stderr)
        [report] = json.loads(done.stdout)["views"]
        self.assertEqual(report["error"].splitlines()[0].split(": ")[1].split(", "), columns)
        self.assertIn(setting, report["error"])
        self.assertFalse(self.files.exists())

    def assert_no_file_has(self, secret):
        for file in self.files.iterdir():
            self.assertNotIn(secret, file.read_text())

    def follow_later_days(self, program, read_table):
        self.abort_deletes()
        self.sql(source.day_sql(source.DAYS[1]))
        self.sync()
        self.wait_until_equal(program, read_table)

        # A column that is newer than the files must not stop the consumer.
        self.sql("ALTER TABLE t ADD COLUMN added STRUCT<seen TIMESTAMP>")
        self.sql(source.day_sql(source.DAYS[2]))
        self.sync()
        self.wait_until_equal(program, read_table)

    def wait_until_equal(self, program, read_table):
        """`read_table(view)` gives the consumer's rows, in the form that `source.from_consumer` takes."""
        at_source = self.sql("SELECT * FROM t ORDER BY number")
        self.assertTrue(at_source)
        deadline = time.monotonic() + PATIENCE_SECONDS
        for view in self.views:
            millis = view.settings.get("timestamps") == "millis"
            expected = [source.from_bigquery(view.columns, row, millis) for row in at_source]
            while True:
                rows = [source.from_consumer(view.columns, row) for row in read_table(view)]
                rows.sort(key=lambda row: row["number"])
                if rows == expected:
                    break
                if program.process.poll() is not None or time.monotonic() > deadline:
                    self.fail(f"{view.name} differs from the source: {differences(rows, expected)}")
                time.sleep(0.2)

    def abort_deletes(self):
        """Deletes every key in a transaction that is then aborted. Row 0 is never sent again, so it would stay lost."""
        producer = Producer({"bootstrap.servers": BROKERS, "transactional.id": self.dataset})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        count = len(source.DAYS[0])
        for view in self.views:
            for record in self.read_uncommitted(view, count):
                producer.produce(self.topic(view), key=record.key(), value=None)
        self.assertEqual(producer.flush(PATIENCE_SECONDS), 0)
        producer.abort_transaction(PATIENCE_SECONDS)
        for view in self.views:
            aborted = self.read_uncommitted(view, 2 * count)[count:]
            self.assertEqual([record.value() for record in aborted], [None] * count)

    def read_uncommitted(self, view, count):
        settings = {"group.id": self.dataset, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
        consumer = Consumer(settings | {"bootstrap.servers": BROKERS, "fetch.wait.max.ms": 10})
        try:
            consumer.assign([TopicPartition(self.topic(view), 0, 0)])
            return consumer.consume(count, PATIENCE_SECONDS)
        finally:
            consumer.close()


def differences(rows, expected):
    numbers = [row["number"] for row in rows]
    expected_numbers = [row["number"] for row in expected]
    if numbers != expected_numbers:
        return f"it has the rows {numbers}, not {expected_numbers}"
    lines = []
    for row, wanted in zip(rows, expected, strict=True):
        for name, value in wanted.items():
            if name not in row or row[name] != value:
                lines.append(f"row {row['number']}, {name}: {row.get(name)!r}, not {value!r}")
    return "\n".join(lines)
