"""What one process costs, from its start to its exit."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable

from report import MIB, Cost
from services import BROKER_PID, Source, cpu_seconds

# The unit of `ru_oublock`.
BLOCK_BYTES = 512


def measure(
    command: list[str],
    source: Source,
    meanwhile: Callable[[int], None] | None = None,
    environment: dict[str, str] | None = None,
) -> tuple[Cost, str]:
    """The cost of a process, and what it printed. `meanwhile` gets its id."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        broker_cpu = cpu_seconds(BROKER_PID)
        source_cpu = cpu_seconds(source.process.pid)
        started = time.monotonic()
        with subprocess.Popen(command, stdout=out, stderr=log, env=environment) as process:
            if meanwhile:
                meanwhile(process.pid)
            _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(
            cpu=usage.ru_utime + usage.ru_stime,
            wall=time.monotonic() - started,
            memory=usage.ru_maxrss * 1024 / MIB,
            broker_cpu=cpu_seconds(BROKER_PID) - broker_cpu,
            source_cpu=cpu_seconds(source.process.pid) - source_cpu,
            # The kernel counts each page of a file that the process makes dirty, even if the file is then deleted.
            written=usage.ru_oublock * BLOCK_BYTES / MIB,
        )
        out.seek(0)
        log.seek(0)
        if status:
            raise SystemExit(f"error: {' '.join(command)} failed\n{log.read()}{out.read()}")
        return cost, out.read()


def is_running(pid: int) -> bool:
    """Leaves a process that has ended for `measure` to collect."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
