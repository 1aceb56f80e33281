"""What Confluent's Python deserializer makes of the data topic and the changes topic."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from sandbox import BROKERS, PATIENCE_SECONDS, REGISTRY, Sandbox

# Column: its type, a literal, and what Python must get. The emulator's BIGNUMERIC holds only 38 digits.
COLUMNS = {
    "flag": ("BOOL", "TRUE", True),
    "whole": ("INT64", "9223372036854775807", 2**63 - 1),
    "fraction": ("FLOAT64", "CAST('0.30000000000000004' AS FLOAT64)", 0.1 + 0.2),
    "infinite": ("FLOAT64", "CAST('-inf' AS FLOAT64)", float("-inf")),
    "not_a_number": ("FLOAT64", "CAST('nan' AS FLOAT64)", float("nan")),
    "words": ("STRING", "'naïve 潮'", "naïve 潮"),
    "raw": ("BYTES", "FROM_HEX('00ff10')", b"\x00\xff\x10"),
    "amount": (
        "NUMERIC",
        "NUMERIC '-99999999999999999999999999999.999999999'",
        Decimal("-99999999999999999999999999999.999999999"),
    ),
    "big": (
        "BIGNUMERIC",
        "BIGNUMERIC '12345678901234567890.123456789012345678'",
        "12345678901234567890.123456789012345678",
    ),
    "a_date": ("DATE", "DATE '0001-01-01'", date(1, 1, 1)),
    "a_time": ("TIME", "TIME '23:59:59.999999'", time(23, 59, 59, 999999)),
    "instant": ("TIMESTAMP", "TIMESTAMP '1969-12-31 23:59:59.000001+00'", datetime(1969, 12, 31, 23, 59, 59, 1, UTC)),
    "civil": ("DATETIME", "DATETIME '9999-12-31 23:59:59.999999'", datetime(9999, 12, 31, 23, 59, 59, 999999)),
    "document": ("JSON", """JSON '{"a":[1,null]}'""", '{"a":[1,null]}'),
    "place": ("GEOGRAPHY", "ST_GEOGPOINT(1.5, 2)", "POINT(1.5 2)"),
    "span": ("INTERVAL", "INTERVAL 3 DAY", "0-0 3 0:0:0"),
    "items": ("ARRAY<INT64>", "[3, 1, 2]", [3, 1, 2]),
    "nested": ("STRUCT<n INT64, d DATE>", "STRUCT(7 AS n, DATE '2020-02-29' AS d)", {"n": 7, "d": date(2020, 2, 29)}),
    "period": (
        "RANGE<DATE>",
        "RANGE(DATE '2020-01-01', DATE '2020-02-01')",
        {"start": date(2020, 1, 1), "end": date(2020, 2, 1)},
    ),
}


class PythonTypes(Sandbox):
    def read(self, view, count):
        """The first records of a topic that has one partition, each as its op, key and value."""
        topic = f"{self.dataset}.{view}"
        decode = AvroDeserializer(self.enterContext(SchemaRegistryClient({"url": REGISTRY})))
        consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": topic, "isolation.level": "read_committed"})
        self.addCleanup(consumer.close)
        consumer.assign([TopicPartition(topic, 0, 0)])
        records = []
        for message in consumer.consume(count, PATIENCE_SECONDS):
            key = message.key()
            key = decode(key, SerializationContext(topic, MessageField.KEY)) if key[0] == 0 else key.decode()
            value = decode(message.value(), SerializationContext(topic, MessageField.VALUE))
            records.append((dict(message.headers())["viewtide.op"].decode(), key, value))
        return records

    def assert_same(self, actual, expected):
        """Compares their texts, in which a NaN equals itself and types show."""
        self.assertCountEqual(map(repr, actual), map(repr, expected))

    def test_every_type_is_read_exactly_across_a_schema_change(self):
        self.add_view('[views.things]\nkey = ["id"]\npartitions = 1\nchanges = true')
        columns = ", ".join(f"{name} {kind}" for name, (kind, _, _) in COLUMNS.items())
        literals = ", ".join(literal for _, literal, _ in COLUMNS.values())
        values = {name: value for name, (_, _, value) in COLUMNS.items()}
        self.sql(f"""
            CREATE TABLE things (id STRING, _changed_at DATE, {columns});
            INSERT INTO things (id, _changed_at) VALUES ('old', DATE '2019-01-01'), ('gone', DATE '2020-01-01');
        """)
        self.sync("things")
        self.sql(f"""
            INSERT INTO things SELECT 'new', DATE '2020-01-02', {literals};
            DELETE FROM things WHERE id = 'gone';
        """)
        self.sync("things")
        self.sql("""
            ALTER TABLE things ADD COLUMN added STRING;
            UPDATE things SET added = 'backfilled' WHERE TRUE;
            UPDATE things SET flag = FALSE, _changed_at = DATE '2020-01-03' WHERE id = 'new';
        """)
        self.assertEqual(self.sync("things")["views"][0]["updated"], 2)

        # Each record is read with the schema that it was written under. The backfill sends 'old' again, as `r`.
        created = {"id": "new", "_changed_at": date(2020, 1, 2), **values}
        updated = created | {"flag": False, "_changed_at": date(2020, 1, 3), "added": "backfilled"}
        events = [record for record in self.read("things", 6) if record[0] != "r"]
        self.assert_same(events, [("c", "new", created), ("d", "gone", None), ("u", "new", updated)])

        changes = {op: change for op, _, change in self.read("things.changes", 3)}
        self.assert_same([changes["c"]["before"], changes["c"]["after"]], [None, created])
        self.assertEqual(changes["d"]["before"]["id"], "gone")
        self.assert_same([changes["u"]["before"], changes["u"]["after"]], [created | {"added": None}, updated])
        self.assertEqual(changes["u"]["changed"], ["flag"])

    def test_a_tombstone_names_its_composite_key(self):
        self.add_view('[views.links]\nkey = ["a", "b"]\npartitions = 1')
        self.sql("""
            CREATE TABLE links (a STRING, b INT64, _changed_at DATE);
            INSERT INTO links VALUES ('x', 1, DATE '2020-01-01'), ('y', NULL, DATE '2020-01-01');
        """)
        self.sync("links")
        self.sql("DELETE FROM links WHERE a = 'y'")
        self.sync("links")
        self.assertEqual(self.read("links", 3)[-1], ("d", {"a": "y", "b": None}, None))
