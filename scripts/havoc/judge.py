"""Consumers that check each record against the source's history. They share no code with viewtide."""

import json
import uuid
from collections import Counter, defaultdict
from typing import Any

from cluster import ChaosError
from confluent_kafka import Message
from reader import Reader, headers_of, key_of

from source import History


class Judge:
    """Judges a data topic."""

    def __init__(self, brokers: str, topic: str, partitions: int, history: History) -> None:
        self.reader = Reader(brokers, topic, partitions)
        self.history = history
        self.fold: dict[str, int] = {}
        self.ops: Counter[str] = Counter()

    def close(self) -> None:
        self.reader.close()

    def require_fold_equals_view(self) -> None:
        """After a finished run."""
        self.reader.read_to_end(self._check)
        self._require_view(self.fold, "the topic")

    def _require_view(self, fold: dict[str, int], what: str) -> None:
        view = self.history.versions[-1].values
        if wrong := sorted(key for key in view.keys() | fold.keys() if view.get(key) != fold.get(key)):
            raise ChaosError(f"{what} differs from the view in {len(wrong)} keys, such as {wrong[:5]}")

    def _check(self, message: Message) -> None:
        headers = headers_of(message)
        key = key_of(message)
        op = headers["viewtide.op"]
        body = message.value()
        value = None if body is None else json.loads(body)["n"]
        before = self.fold.get(key)
        # A run's id starts with the time at which it began, and a record has the time at which it was produced.
        run_began_ms = uuid.UUID(headers["viewtide.run"]).int >> 80
        readable = self.history.versions_between(run_began_ms, message.timestamp()[1])
        record = f"{op} {key} = {value}, at offset {message.offset()} of partition {message.partition()}"
        if value == before:
            raise ChaosError(f"a change was sent twice: {record}")
        if all(version.values.get(key) != value for version in readable):
            raise ChaosError(f"a {'false tombstone' if value is None else 'value that its run never read'}: {record}")
        if op not in ("d" if value is None else "cr" if before is None else "ur"):
            raise ChaosError(f"an op that does not fit the key's past: {record}")
        if value is None:
            del self.fold[key]
        else:
            self.fold[key] = value
        self.ops[op] += 1


class ChangesJudge(Judge):
    """Judges a data topic and its changes topic, which must have one record for each `c`, `u` and `d`."""

    def __init__(self, brokers: str, topic: str, partitions: int, history: History) -> None:
        super().__init__(brokers, topic, partitions, history)
        self.changes_reader = Reader(brokers, f"{topic}.changes", partitions)
        # Each key's data records that have not been matched with a change record yet.
        self.unmatched: defaultdict[str, list[Message]] = defaultdict(list)
        # What a consumer has that reads the `r` records, and otherwise only the changes.
        self.rows: dict[str, Any] = {}
        self.changes = 0

    def close(self) -> None:
        super().close()
        self.changes_reader.close()

    def require_fold_equals_view(self) -> None:
        super().require_fold_equals_view()
        self.changes_reader.read_to_end(self._check_change)
        for key in self.unmatched:
            if (record := self._next_data_change(key)) is not None:
                raise ChaosError(f"a lost change record: {headers_of(record)['viewtide.op']} {key}")
        self._require_view({key: row["n"] for key, row in self.rows.items()}, "the fold of the changes")

    def _check(self, message: Message) -> None:
        super()._check(message)
        self.unmatched[key_of(message)].append(message)

    def _next_data_change(self, key: str) -> Message | None:
        """Applies the `r` records that come before it."""
        while self.unmatched[key]:
            record = self.unmatched[key].pop(0)
            if headers_of(record)["viewtide.op"] != "r":
                return record
            self.rows[key] = value_of(record)
        return None

    def _check_change(self, message: Message) -> None:
        key = key_of(message)
        envelope = value_of(message)
        record = f"{envelope['op']} {key}, at offset {message.offset()} of partition {message.partition()}"
        data = self._next_data_change(key)
        if data is None:
            raise ChaosError(f"a change record that is repeated or has no data record: {record}")
        data_headers = headers_of(data)
        expected = {
            "op": data_headers["viewtide.op"],
            "before": self.rows.get(key),
            "after": value_of(data),
            "changed": ["n"] if data_headers["viewtide.op"] == "u" else [],
            "run": data_headers["viewtide.run"],
        }
        for field, value in expected.items():
            if envelope[field] != value:
                raise ChaosError(f"a wrong `{field}`, {envelope[field]} for {value}: {record}")
        if message.partition() != data.partition():
            raise ChaosError(f"a change record in another partition than its data record: {record}")
        if envelope["after"] is None:
            del self.rows[key]
        else:
            self.rows[key] = envelope["after"]
        self.changes += 1


def value_of(message: Message) -> Any:
    """None for a tombstone."""
    return json.loads(message.value() or b"null")
