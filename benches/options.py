"""The benchmark's command line. Run alone, it checks its arguments and the machine, and prints the scenarios."""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

DEFAULT_ROWS = 1_000_000
GB = 10**9
# The broker's data, the state and the saved records all lie in this folder.
CACHE = Path(os.environ["VIEWTIDE_CACHE"])


@dataclass(frozen=True)
class Scenario:
    text: str
    # What must be free at the default scale. The memory is that of the source, the broker and the contender together.
    disk_gb: int
    memory_gb: int = 4
    is_default: bool = True


SCENARIOS = {
    "daily": Scenario("first load, floor, daily delta, restamp and rebuild", 5),
    "hashed": Scenario("a first load with two hashed columns, against one without", 4),
    "changes": Scenario("first load and daily delta with `changes = true`, against the same without", 6),
    "churn": Scenario("a --resend, and a day on which a fifth of the rows change", 4),
    "script": Scenario("the Python script's first load", 2),
    "flink": Scenario("Flink's first load, and its start-up alone", 3, memory_gb=6),
    "large": Scenario("first load, floor, daily delta and restamp, with ten times the rows", 15),
    "between": Scenario("1,000 changes between censuses, on 20M keys against 100,000", 16),
    "stall": Scenario("a first load during which the broker stands still", 2),
    "wide": Scenario("a first load of 100 KB rows", 2),
    "many": Scenario("a first load of 43 views at once, with the threads of 16 cores", 3),
    "idle": Scenario("43 small views in which nothing has changed, against one", 2),
    "changes_large": Scenario("`changes` with ten times the rows", 26, is_default=False),
    "eight": Scenario("daily delta and restamp of 8 views of 2M keys at once, on 16 cores", 14, is_default=False),
    "huge": Scenario(
        "first load, daily delta, restamp, rebuild and verify of 30M keys, on 16 cores", 36, 5, is_default=False
    ),
    "narrow": Scenario("first load and daily delta of 100M narrow rows, on 16 cores", 36, 8, is_default=False),
}


@dataclass(frozen=True)
class Options:
    scenarios: list[str]
    rows: int
    repeats: int
    slow_repeats: int
    runs_between: int

    def shortage(self, name: str) -> str | None:
        """What this machine lacks for the scenario right now, if anything."""
        scenario = SCENARIOS[name]
        scale = self.rows / DEFAULT_ROWS
        needed = scenario.disk_gb * scale
        free = shutil.disk_usage(CACHE).free / GB
        if free < needed:
            return (
                f"the scenario {name} needs {needed:.0f} GB of free disk in {CACHE}, which has {free:.0f} GB; "
                "make room, set VIEWTIDE_CACHE to a folder on a larger disk, or lower --rows"
            )
        needed = scenario.memory_gb * scale
        free = available_memory() / GB
        if free < needed:
            return (
                f"the scenario {name} needs {needed:.0f} GB of memory, and {free:.0f} GB are available; "
                "stop other programs, or lower --rows"
            )
        return None


def available_memory() -> int:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(fields["MemAvailable"].split()[0]) * 1024


def epilog() -> str:
    lines = []
    for heading, is_default in (("scenarios that run by default:", True), ("scenarios that run only if named:", False)):
        lines.append(heading)
        for name, scenario in SCENARIOS.items():
            if scenario.is_default == is_default:
                lines.append(f"  {name:15}{scenario.text} ({scenario.disk_gb} GB of disk)")
        lines.append("")
    lines.append("It exits 1 if a target is missed. Its own stack takes five ports from VIEWTIDE_BENCH_PORT (22092).")
    lines.append("VIEWTIDE_BENCH_BINARIES names a folder that `cargo build --workspace` has filled, to build nothing.")
    return "\n".join(lines)


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", formatter_class=argparse.RawDescriptionHelpFormatter, epilog=epilog()
    )
    parser.add_argument("scenarios", nargs="*", choices=SCENARIOS, metavar="SCENARIO", help="see below")
    parser.add_argument("--rows", type=int, default=DEFAULT_ROWS, help="the scale; the targets are set for 1000000")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median (3)")
    parser.add_argument(
        "--slow-repeats", type=int, default=1, help="the same for script, flink, churn, large, stall, wide and many (1)"
    )
    parser.add_argument("--runs-between", type=int, default=40, help="consecutive runs between censuses (40)")
    given = parser.parse_args()
    if given.rows < 2000 or not all(1 <= repeats <= 20 for repeats in (given.repeats, given.slow_repeats)):
        parser.error("--rows must be at least 2000, and repeats from 1 to 20")
    # After 99 runs, the smaller view has no row left that was never edited.
    if not 20 <= given.runs_between <= 99:
        parser.error("--runs-between must be from 20 to 99")
    scenarios = given.scenarios or [name for name, scenario in SCENARIOS.items() if scenario.is_default]
    return Options(scenarios, given.rows, given.repeats, given.slow_repeats, given.runs_between)


def main() -> None:
    given = parse()
    for name in given.scenarios:
        if shortage := given.shortage(name):
            raise SystemExit(f"error: {shortage}")
    print(*given.scenarios)


if __name__ == "__main__":
    main()
