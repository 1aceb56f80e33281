"""A group's complete batches and their change records, read from positions that are kept in SQLite."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

Record = dict[str, Any]

TIMEOUT_SECONDS = 30


class Feed:
    """Reading moves the positions in `db`, and commits nothing. The caller commits them together with its own work."""

    def __init__(self, brokers: str, registry: str, db: sqlite3.Connection) -> None:
        self.db = db
        db.execute("CREATE TABLE IF NOT EXISTS positions (topic, partition, next, PRIMARY KEY (topic, partition))")
        self.decode = AvroDeserializer(SchemaRegistryClient({"url": registry}))
        settings: dict[str, Any] = {
            "bootstrap.servers": brokers,
            "isolation.level": "read_committed",
            # The client wants a consumer group's name, but it never joins that group or commits to it.
            "group.id": "event-service",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
        }
        self.groups_consumer = Consumer(settings)
        self.changes_consumer = Consumer(settings)

    def complete_batches(self, groups_topic: str, group: str) -> Iterator[Record]:
        """Yields each `complete` record of the group that has not been handled, and waits for more."""
        topic = self.groups_consumer.list_topics(groups_topic, TIMEOUT_SECONDS).topics[groups_topic]
        if topic.error is not None:
            raise KafkaException(topic.error)
        starts = [TopicPartition(groups_topic, p, self.position(groups_topic, p)) for p in topic.partitions]
        self.groups_consumer.assign(starts)
        while True:
            message = next_message(self.groups_consumer)
            value = message.value()
            if message.key() != group.encode() or value is None:
                continue
            record = json.loads(value)
            if record["status"] == "complete":
                self.move_past(message)
                yield record

    def changes(self, batch: Record, view: str) -> Iterator[tuple[str, Record]]:
        """Yields each key and change record of the view that has not been handled, up to the end of this batch."""
        member = batch["views"][view]
        topic = member["topic"] + ".changes"
        for partition, last in member["changes_offsets"].items():
            yield from self.read_up_to(topic, int(partition), last)

    def read_up_to(self, topic: str, partition: int, last: int) -> Iterator[tuple[str, Record]]:
        # Retention may have removed the start of the partition.
        oldest, _ = self.changes_consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT_SECONDS)
        start = max(self.position(topic, partition), oldest)
        if start > last:
            return
        self.changes_consumer.assign([TopicPartition(topic, partition, start)])
        while self.position(topic, partition) <= last:
            message = next_message(self.changes_consumer)
            change = self.decode(message.value(), SerializationContext(topic, MessageField.VALUE))
            assert isinstance(change, dict), "a change record is never a tombstone"
            self.move_past(message)
            yield (message.key() or b"").decode(), change
        self.changes_consumer.unassign()

    def position(self, topic: str, partition: int) -> int:
        query = "SELECT next FROM positions WHERE topic = ? AND partition = ?"
        row = self.db.execute(query, (topic, partition)).fetchone()
        return OFFSET_BEGINNING if row is None else int(row[0])

    def move_past(self, message: Message) -> None:
        place = (message.topic(), message.partition(), message.offset())
        self.db.execute("INSERT OR REPLACE INTO positions VALUES (?, ?, ? + 1)", place)


def next_message(consumer: Consumer) -> Message:
    while (message := consumer.poll(0.5)) is None:
        pass
    if message.error():
        raise KafkaException(message.error())
    return message
