"""The rounds of scripts/chaos: rounds.py ROUNDS SEED FIRST_PORT.

A round edits the source and starts a run that meets a fault. Most rounds then edit it again, let a run finish, and
compare the topics with the view; the others leave their mess to the next round.
"""

import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random

from cluster import NODES, ChaosError, Cluster, wait_for
from judge import ChangesJudge, Judge
from runs import Hold, Run, random_step

import warehouse
from source import DATASET, Source

HOSTS = ("east", "west")
PARTITIONS = 6
ATTEMPTS = 5
LONGEST_PAUSE_SECONDS = 5

CONFIG = """
state_dir = "${{HOST}}"
kafka.brokers = "{brokers}"
defaults = {{ key = ["id"], value_format = "json", partitions = {partitions}, max_delete_percent = 100 }}
views.t = {{}}
views.with_changes = {{ source = "t", changes = true }}

[bigquery]
project = "{project}"
dataset = "{dataset}"
endpoint = "{rest}"
storage_endpoint = "{storage}"
auth = "none"
"""


class Rounds:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster, self.random = cluster, Random(seed)
        self.source = Source(Random(seed))
        self.runs: list[Run] = []
        self.tally: Counter[str] = Counter()
        self.run_seconds = 1.0
        addresses = {"rest": cluster.rest, "storage": cluster.storage, "brokers": cluster.brokers}
        config = CONFIG.format(project=warehouse.PROJECT, dataset=DATASET, partitions=PARTITIONS, **addresses)
        (cluster.folder / "viewtide.toml").write_text(config)
        self.judge = Judge(cluster.brokers, f"{DATASET}.t", PARTITIONS, self.source.history)
        self.changes_judge = ChangesJudge(cluster.brokers, f"{DATASET}.with_changes", PARTITIONS, self.source.history)

    def play(self, rounds: int) -> None:
        faults = {
            self.kill_viewtide: 10,
            self.kill_viewtide_and_lose_its_state: 2,
            self.pause_viewtide_for_a_rival: 3,
            self.kill_a_broker: 2,
            self.kill_a_broker_and_viewtide: 1,
            self.pause_a_broker: 2,
        }
        for number in range(1, rounds + 1):
            fault = self.random.choices(list(faults), list(faults.values()))[0]
            name, started = fault.__name__.replace("_", " "), time.monotonic()
            self.source.edit()
            fault(self.random.choice(HOSTS))
            self.tally[name] += 1
            if self.random.random() < 0.6 or number == rounds:
                self.source.edit()
                self.finish(self.random.choice(HOSTS))
                self.judge.require_fold_equals_view()
                self.changes_judge.require_fold_equals_view()
                self.tally["comparisons of topic and view"] += 1
            print(f"round {number}: {name} ({time.monotonic() - started:.1f} s)", flush=True)

    def kill_viewtide(self, host: str) -> None:
        run = self.under_way(host)
        run.process.kill()
        self.end(run)

    def kill_viewtide_and_lose_its_state(self, host: str) -> None:
        self.kill_viewtide(host)
        shutil.rmtree(self.cluster.folder / host, ignore_errors=True)

    def pause_viewtide_for_a_rival(self, host: str) -> None:
        run = self.under_way(host)
        run.process.send_signal(signal.SIGSTOP)
        self.source.edit()
        self.finish(next(other for other in HOSTS if other != host))
        run.process.send_signal(signal.SIGCONT)
        self.end(run)

    def kill_a_broker(self, host: str) -> None:
        run, node = self.strike(host, signal.SIGKILL)
        self.end(run)
        self.cluster.restart(node)

    def kill_a_broker_and_viewtide(self, host: str) -> None:
        run, node = self.strike(host, signal.SIGKILL)
        time.sleep(self.random.uniform(0, 1))
        run.process.kill()
        self.end(run)
        self.cluster.restart(node)

    def pause_a_broker(self, host: str) -> None:
        run, node = self.strike(host, signal.SIGSTOP)
        time.sleep(self.random.uniform(0, LONGEST_PAUSE_SECONDS))
        self.cluster.signal(node, signal.SIGCONT)
        self.end(run)

    def strike(self, host: str, number: signal.Signals) -> tuple[Run, int]:
        wait_for("the last broker to catch up", self.cluster.is_whole)
        run, node = self.under_way(host), self.random.choice(NODES)
        self.cluster.signal(node, number)
        return run, node

    def under_way(self, host: str) -> Run:
        """A run at a random point. Most of its time goes on queries, so the clock alone would seldom hit a commit."""
        if self.random.random() < 0.2:
            run = self.start(host)
            time.sleep(self.random.uniform(0, self.run_seconds))
        else:
            run = self.start(host, random_step(self.random))
            run.pass_step(self.random)
        self.tally["faults that came after their run had ended"] += run.has_ended()
        return run

    def finish(self, host: str) -> None:
        """A run may fail while the cluster recovers, as long as a later one makes it good.

        Until a run has finished there is no run record, so a host with no state holds its deletes. They are released.
        """
        for _ in range(ATTEMPTS):
            started, run = time.monotonic(), self.start(host)
            if self.end(run) == 0:
                self.run_seconds = min(time.monotonic() - started, 3)
                return
            if hold := run.hold():
                self.end(self.start(host, release=hold))
            self.tally["holds released" if hold else "undisturbed runs that failed and were repeated"] += 1
        raise ChaosError(f"{ATTEMPTS} runs in a row have failed; see {run.log.name}")

    def start(self, host: str, step: str = "", release: Hold | None = None) -> Run:
        self.runs.append(Run(self.cluster.folder, host, step, release))
        return self.runs[-1]

    def end(self, run: Run) -> int:
        code = run.wait()
        self.tally["runs killed" if code < 0 else f"runs that exited {code}"] += 1
        self.tally["runs that said they were fenced"] += "fenced" in run.log.read_text()
        return code

    def stop(self) -> None:
        for run in self.runs:
            run.process.kill()


def main(rounds: int, seed: int, first_port: int) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster, started = Cluster(Path(tempfile.mkdtemp(prefix="viewtide-chaos-")), first_port), time.monotonic()
    os.environ["VIEWTIDE_BIGQUERY"] = cluster.rest
    print(f"{rounds} rounds with seed {seed}; logs are in {cluster.folder}, which is kept after a failure", flush=True)
    with ExitStack() as cleanup:
        cleanup.callback(cluster.stop)
        cluster.start()
        game = Rounds(cluster, seed)
        cleanup.callback(game.stop)
        game.play(rounds)
    shutil.rmtree(cluster.folder)
    for what, count in sorted(game.tally.items()):
        print(f"{count:6}  {what}")
    ops = game.judge.ops + game.changes_judge.ops
    counts = ", ".join(f"{count} {op}" for op, count in sorted(ops.items()))
    print(f"{ops.total():6}  records ({counts}), none repeated or false")
    print(f"{game.changes_judge.changes:6}  change records, each once and with the right `before`")
    print(f"Passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except (ChaosError, warehouse.WarehouseError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
