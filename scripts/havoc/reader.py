"""A read_committed consumer of one topic."""

from collections.abc import Callable
from contextlib import suppress

from cluster import wait_for
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition


class Reader:
    """Reads the topic once, from its start, as the rounds go by."""

    def __init__(self, brokers: str, topic: str, partitions: int) -> None:
        self.topic = topic
        settings = {
            "bootstrap.servers": brokers,
            "group.id": "judge",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 50,
            "fetch.error.backoff.ms": 50,
            "reconnect.backoff.max.ms": 500,
            "topic.metadata.refresh.interval.ms": 2000,
            "log_level": 0,
        }
        self.consumer = Consumer({**settings, "isolation.level": "read_committed"})
        self.observer = Consumer({**settings, "isolation.level": "read_uncommitted"})
        self.partitions = [TopicPartition(self.topic, partition, 0) for partition in range(partitions)]

    def close(self) -> None:
        self.consumer.close()
        self.observer.close()

    def read_to_end(self, visit: Callable[[Message], None]) -> None:
        ends = self._log_ends()
        if not self.consumer.assignment():
            self.consumer.assign(self.partitions)
        wait_for("the judge to reach the topic's end", lambda: self._has_read_to(ends, visit), step_seconds=0)

    def _log_ends(self) -> list[int]:
        """Counting uncommitted records, since a commit's markers trail the commit."""
        ends: list[int] = []

        def ask() -> bool:
            with suppress(KafkaException):
                self.observer.list_topics(self.topic, timeout=2)
                ends.extend([self.observer.get_watermark_offsets(each, timeout=2)[1] for each in self.partitions])
            return bool(ends)

        wait_for("the topic's end offsets", ask)
        return ends

    def _has_read_to(self, ends: list[int], visit: Callable[[Message], None]) -> bool:
        while (message := self.consumer.poll(0.05)) is not None:
            # The client retries what has failed, and a record that it skipped would show in the fold.
            if message.error() is None:
                visit(message)
        # A partition that has never had a record has no position.
        positions = self.consumer.position(self.partitions)
        return all(max(position.offset, 0) >= ends[position.partition] for position in positions)


def headers_of(message: Message) -> dict[str, str]:
    return {name: value.decode() for name, value in dict(message.headers() or []).items() if isinstance(value, bytes)}


def key_of(message: Message) -> str:
    return (message.key() or b"").decode()
