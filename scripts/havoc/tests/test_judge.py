"""The judge of scripts/chaos passes a correct topic, and catches each bug that is planted in one."""

import json
import os
import time
import unittest
import uuid

from cluster import ChaosError
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from judge import Judge

from source import History, Version

BROKERS = os.environ["VIEWTIDE_BROKERS"]
TIMEOUT_SECONDS = 120

# A record's op, key and value.
type Record = tuple[str, str, int | None]

FIRST_VIEW = {"kept": 0, "edited": 0, "deleted": 0}
FIRST_LOAD: list[Record] = [("r", "kept", 0), ("r", "edited", 0), ("r", "deleted", 0)]
SECOND_VIEW = {"kept": 0, "edited": 1, "added": 0}
UPDATE: Record = ("u", "edited", 1)
CREATE: Record = ("c", "added", 0)
DELETE: Record = ("d", "deleted", None)


class JudgeTest(unittest.TestCase):
    """Each test starts after a correct first load and an edit of the view, and plays the second run."""

    def setUp(self) -> None:
        self.topic = f"judge-{uuid.uuid4().hex}"
        admin = AdminClient({"bootstrap.servers": BROKERS})
        admin.create_topics([NewTopic(self.topic, 1)])[self.topic].result(TIMEOUT_SECONDS)
        self.addCleanup(lambda: admin.delete_topics([self.topic])[self.topic].result(TIMEOUT_SECONDS))
        self.producer = Producer({"bootstrap.servers": BROKERS, "transactional.id": self.topic})
        self.producer.init_transactions(TIMEOUT_SECONDS)
        self.history = History()
        self.judge = Judge(BROKERS, self.topic, 1, self.history)
        self.addCleanup(self.judge.close)

        # The test keeps its own clock, so that no verdict depends on how fast it runs.
        self.now_ms = time.time_ns() // 10**6
        self.change_view(FIRST_VIEW)
        self.publish(FIRST_LOAD)
        self.change_view(SECOND_VIEW)

    def change_view(self, values: dict[str, int]) -> None:
        self.now_ms += 1
        self.history.versions.append(Version(self.now_ms, values))

    def publish(self, records: list[Record], commit: bool = True) -> None:
        """Writes one transaction, with the headers that viewtide gives its records."""
        run = str(uuid.UUID(int=self.now_ms << 80))
        self.producer.begin_transaction()
        for op, key, value in records:
            body = None if value is None else json.dumps({"n": value})
            headers = {"viewtide.op": op, "viewtide.run": run}
            self.producer.produce(self.topic, key=key, value=body, headers=headers, timestamp=self.now_ms)
        self.assertEqual(self.producer.flush(TIMEOUT_SECONDS), 0)
        if commit:
            self.producer.commit_transaction(TIMEOUT_SECONDS)
        else:
            self.producer.abort_transaction(TIMEOUT_SECONDS)

    def assert_caught(self, records: list[Record], verdict: str) -> None:
        self.publish(records)
        with self.assertRaisesRegex(ChaosError, verdict):
            self.judge.require_fold_equals_view()

    def test_a_correct_run_passes_after_an_aborted_one(self) -> None:
        self.publish([UPDATE, ("d", "kept", None)], commit=False)
        self.publish([UPDATE, CREATE, DELETE])
        self.judge.require_fold_equals_view()
        self.assertEqual(self.judge.ops, {"r": 3, "u": 1, "c": 1, "d": 1})

    def test_a_repeated_change_is_caught(self) -> None:
        self.assert_caught([UPDATE, CREATE, DELETE, UPDATE], "sent twice: u edited")

    def test_a_false_tombstone_is_caught_even_if_the_key_comes_back(self) -> None:
        self.assert_caught([UPDATE, CREATE, DELETE, ("d", "kept", None), ("c", "kept", 0)], "false tombstone: d kept")

    def test_a_lost_update_is_caught(self) -> None:
        self.assert_caught([CREATE, DELETE], r"differs from the view in 1 keys, such as \['edited'\]")

    def test_a_lost_delete_is_caught(self) -> None:
        self.assert_caught([UPDATE, CREATE], r"differs from the view in 1 keys, such as \['deleted'\]")

    def test_a_stale_value_is_caught_even_if_it_is_corrected(self) -> None:
        self.assert_caught([UPDATE, ("u", "edited", 0), UPDATE, CREATE, DELETE], "never read: u edited = 0")

    def test_an_update_that_is_called_a_create_is_caught(self) -> None:
        self.assert_caught([("c", "edited", 1), CREATE, DELETE], "does not fit the key's past: c edited")
