"""The judge of a changes topic passes a correct one, and catches each bug that is planted in one."""

import json
import os
import time
import unittest
import uuid
from typing import Any

from cluster import ChaosError
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from judge import ChangesJudge

from source import History, Version

BROKERS = os.environ["VIEWTIDE_BROKERS"]
TIMEOUT_SECONDS = 120

# A key, and its envelope without the run.
type Change = tuple[str, dict[str, Any]]

UPDATE: Change = ("edited", {"op": "u", "before": {"n": 0, "day": 1}, "after": {"n": 1, "day": 2}, "changed": ["n"]})
CREATE: Change = ("added", {"op": "c", "before": None, "after": {"n": 0, "day": 2}, "changed": []})
DELETE: Change = ("deleted", {"op": "d", "before": {"n": 0, "day": 1}, "after": None, "changed": []})


def altered(change: Change, **fields: Any) -> Change:
    key, envelope = change
    return key, {**envelope, **fields}


class ChangesJudgeTest(unittest.TestCase):
    """Each test starts with a correct data topic after two runs, and plays the second run's change records."""

    def setUp(self) -> None:
        self.topic = f"judge-{uuid.uuid4().hex}"
        topics = [self.topic, f"{self.topic}.changes"]
        admin = AdminClient({"bootstrap.servers": BROKERS})
        for creation in admin.create_topics([NewTopic(topic, 2) for topic in topics]).values():
            creation.result(TIMEOUT_SECONDS)
        self.addCleanup(lambda: [each.result(TIMEOUT_SECONDS) for each in admin.delete_topics(topics).values()])
        self.producer = Producer({"bootstrap.servers": BROKERS, "transactional.id": self.topic})
        # Otherwise the producer waits a second before its first record to each topic.
        for topic in topics:
            self.producer.list_topics(topic, TIMEOUT_SECONDS)
        self.producer.init_transactions(TIMEOUT_SECONDS)
        self.history = History()
        self.judge = ChangesJudge(BROKERS, self.topic, 2, self.history)
        self.addCleanup(self.judge.close)

        self.now_ms = time.time_ns() // 10**6
        self.begin_run({"edited": 0, "deleted": 0})
        for key in ("edited", "deleted"):
            self.produce(self.topic, "r", key, {"n": 0, "day": 1})
        self.begin_run({"edited": 1, "added": 0})
        for key, envelope in (UPDATE, CREATE, DELETE):
            self.produce(self.topic, envelope["op"], key, envelope["after"])

    def begin_run(self, view: dict[str, int]) -> None:
        self.now_ms += 1
        self.history.versions.append(Version(self.now_ms, view))
        self.run_id = str(uuid.UUID(int=self.now_ms << 80))

    def produce(self, topic: str, op: str, key: str, value: Any, partition: int = 0, commit: bool = True) -> None:
        body = None if value is None else json.dumps(value)
        headers = {"viewtide.op": op, "viewtide.run": self.run_id}
        self.producer.begin_transaction()
        self.producer.produce(topic, key=key, value=body, partition=partition, headers=headers, timestamp=self.now_ms)
        self.assertEqual(self.producer.flush(TIMEOUT_SECONDS), 0)
        if commit:
            self.producer.commit_transaction(TIMEOUT_SECONDS)
        else:
            self.producer.abort_transaction(TIMEOUT_SECONDS)

    def publish(self, changes: list[Change], partition: int = 0, commit: bool = True) -> None:
        for key, envelope in changes:
            value = {"run": self.run_id, **envelope}
            self.produce(f"{self.topic}.changes", envelope["op"], key, value, partition, commit)

    def assert_caught(self, changes: list[Change], verdict: str) -> None:
        self.publish(changes)
        with self.assertRaisesRegex(ChaosError, verdict):
            self.judge.require_fold_equals_view()

    def test_correct_changes_pass_after_an_aborted_one(self) -> None:
        self.publish([UPDATE], commit=False)
        self.publish([UPDATE, CREATE, DELETE])
        self.judge.require_fold_equals_view()
        self.assertEqual(self.judge.changes, 3)

    def test_a_repeated_change_is_caught(self) -> None:
        self.assert_caught([UPDATE, CREATE, DELETE, UPDATE], "repeated or has no data record: u edited")

    def test_a_lost_change_is_caught(self) -> None:
        self.assert_caught([UPDATE, CREATE], "lost change record: d deleted")

    def test_a_before_that_is_wrong_only_in_an_untracked_column_is_caught(self) -> None:
        self.assert_caught([altered(UPDATE, before={"n": 0, "day": 2}), CREATE, DELETE], "wrong `before`.*u edited")

    def test_a_delete_without_its_before_is_caught(self) -> None:
        self.assert_caught([UPDATE, CREATE, altered(DELETE, before=None)], "wrong `before`.*d deleted")

    def test_an_after_that_is_not_the_data_record_is_caught(self) -> None:
        self.assert_caught([altered(UPDATE, after={"n": 2, "day": 2}), CREATE, DELETE], "wrong `after`")

    def test_an_untracked_column_in_changed_is_caught(self) -> None:
        self.assert_caught([altered(UPDATE, changed=["n", "day"]), CREATE, DELETE], "wrong `changed`")

    def test_a_change_from_another_run_than_its_data_record_is_caught(self) -> None:
        self.assert_caught([altered(UPDATE, run="another"), CREATE, DELETE], "wrong `run`")

    def test_a_change_in_another_partition_is_caught(self) -> None:
        self.publish([UPDATE], partition=1)
        self.assert_caught([CREATE, DELETE], "another partition")
