"""One `viewtide sync`, which can be stopped at a step or after a time."""

import itertools
import os
import re
import subprocess
import time
from pathlib import Path
from random import Random
from typing import NamedTuple

from cluster import PATIENCE_SECONDS, ChaosError, wait_for

# A round has about 60 changes in each of two views, so a run has several transactions.
COMMIT_EVERY = 15
STEPS = ["fenced", "recovered", "censused", "mirror-written", "saved"]
REPEATED_STEPS = {"sent": 80, "committing": 6, "committed": 6}
# How long a run goes on after its step, at most: about one commit.
OVERRUN_SECONDS = 0.1

numbers = itertools.count(1)


class Hold(NamedTuple):
    view: str
    id: str


class Run:
    def __init__(self, folder: Path, host: str, step: str = "", release: Hold | None = None) -> None:
        number = next(numbers)
        self.log, self.pause_file = folder / f"run-{number}.log", folder / f"run-{number}.paused"
        environment = {
            "HOST": host,
            "VIEWTIDE_COMMIT_EVERY": str(COMMIT_EVERY),
            "VIEWTIDE_PAUSE_AT": step,
            "VIEWTIDE_PAUSE_FILE": str(self.pause_file),
        }
        with self.log.open("wb") as log:
            command = [os.path.abspath(os.environ["VIEWTIDE_BIN"]), "sync"]
            if release:
                command += [release.view, "--release", release.id]
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def hold(self) -> Hold | None:
        """The first view's deletes that the run has held, if it has held any."""
        found = re.search(r"sync (\w+) --release (\w+)", self.log.read_text())
        return Hold(found[1], found[2]) if found else None

    def pass_step(self, random: Random) -> None:
        """Returns just as the run leaves its step or a moment later, or when it has ended without reaching it."""
        overrun = random.choice([0, random.uniform(0, OVERRUN_SECONDS)])
        wait_for("a run's step", lambda: self.pause_file.exists() or self.has_ended(), step_seconds=0.005)
        self.pause_file.unlink(missing_ok=True)
        time.sleep(overrun)

    def wait(self) -> int:
        try:
            code = self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise ChaosError(f"viewtide hangs; see {self.log.name}") from error
        # Done, failed with a message, held deletes or no run record, or killed here.
        if code not in (0, 1, 3, -9) or "panicked" in self.log.read_text():
            raise ChaosError(f"viewtide has crashed with status {code}; see {self.log.name}")
        return code


def random_step(random: Random) -> str:
    """Mostly one at which records are on their way."""
    step, times = random.choice(list(REPEATED_STEPS.items()))
    return random.choice(STEPS) if random.random() < 0.25 else f"{step}:{random.randint(1, times)}"
