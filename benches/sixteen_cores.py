"""Makes viewtide start the threads of a machine with 16 cores, and checks that it did."""

import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from measure import is_running
from services import BINARIES, RIG

CORES = 16
# viewtide starts one network thread for each core, up to this many.
NETWORK_THREADS = 4
SAMPLE_SECONDS = 0.05


def environment() -> dict[str, str]:
    preloaded = {**os.environ, "LD_PRELOAD": str(BINARIES / "libsixteen_cores.so")}
    seen = int(subprocess.run([RIG, "cores"], env=preloaded, stdout=subprocess.PIPE, check=True).stdout)
    if seen != CORES:
        raise SystemExit(f"error: a program sees {seen} cores rather than {CORES}; run without a cgroup's CPU quota")
    return preloaded


class ThreadWatch:
    """Notes the most threads that a process has had at once, in all and of each name."""

    def __init__(self) -> None:
        self.most = 0
        self.most_by_name: Counter[str] = Counter()

    def follow(self, pid: int) -> None:
        while is_running(pid):
            names: Counter[str] = Counter()
            for task in Path(f"/proc/{pid}/task").iterdir():
                # The thread may have ended since the folder was listed.
                with suppress(FileNotFoundError, ProcessLookupError):
                    names[(task / "comm").read_text().strip()] += 1
            self.most = max(self.most, names.total())
            self.most_by_name |= names
            time.sleep(SAMPLE_SECONDS)

    def require_network_threads(self) -> None:
        if sum(count for name, count in self.most_by_name.items() if name.startswith("tokio")) < NETWORK_THREADS:
            raise SystemExit(
                f"error: viewtide did not start the threads of {CORES} cores, but {dict(self.most_by_name)}"
            )
