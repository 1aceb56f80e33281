"""Medians, and the table of targets."""

import os
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Cost:
    """In seconds and MiB."""

    cpu: float
    wall: float
    memory: float | None
    broker_cpu: float
    source_cpu: float
    written: float
    state: float | None = None
    threads: float | None = None


@dataclass(frozen=True)
class Ratio:
    """A comparison of two kinds of run. Without `most`, it is only a figure."""

    work: str
    run: str
    baseline: str
    most: float | None = None
    measure: str = "cpu"
    average: Callable[[list[float]], float] = statistics.median


BETWEEN_SMALL = "between censuses, small"
BETWEEN_LARGE = "between censuses, large"
FLINK = "Flink"
FLINK_START = "Flink's start-up"
RATIOS = [
    Ratio("First load, against the floor", "first load", "floor", 1.5),
    Ratio("First load, against the script", "first load", "script", 1 / 12),
    Ratio("Two hashed columns, against none", "hashed first load", "unhashed first load", 1.25),
    Ratio("Restamped view, against the floor", "restamp", "floor", 0.55),
    Ratio("Daily delta, against the floor", "delta", "floor", 0.15),
    Ratio("Daily delta x10, against the floor x10", "delta x10", "floor x10", 0.25),
    Ratio("State lost, against the floor", "rebuild", "floor", 1.2),
    Ratio("Ten times the rows: first load", "first load x10", "first load", 12),
    Ratio("Ten times the rows: daily delta", "delta x10", "delta", 12),
    Ratio("Ten times the rows: restamp", "restamp x10", "restamp", 12),
    Ratio("43 idle views, against one", "43 idle views", "1 idle view", 8, measure="wall"),
    Ratio("Between censuses, 200 times the keys: median", BETWEEN_LARGE, BETWEEN_SMALL, 3),
    # A median would hide the runs that merge deltas.
    Ratio("Between censuses, 200 times the keys: mean", BETWEEN_LARGE, BETWEEN_SMALL, 3, average=statistics.mean),
    Ratio("Daily delta with changes, against without", "delta with changes", "delta without changes", 2),
    Ratio("Daily delta x10 with changes, against without", "delta x10 with changes", "delta x10 without changes", 2),
    Ratio("First load with changes, against without", "first load with changes", "first load without changes"),
    Ratio(
        "First load x10 with changes, against without", "first load x10 with changes", "first load x10 without changes"
    ),
    Ratio("First load x10, against the floor x10", "first load x10", "floor x10"),
    Ratio("Resend, against the floor", "resend", "floor"),
    Ratio("A fifth of the rows changed, against the floor", "delta of 20%", "floor"),
    Ratio("Flink, against a first load", FLINK, "first load"),
]
MOST_MEMORY_MIB = 512
MOST_WRITTEN_BETWEEN_CENSUSES_MIB = 2
# Their memory is shown, and not judged.
OTHER_CONTENDERS = {"script", FLINK, FLINK_START}
# Each measure's heading, and its decimal places.
COLUMNS = {
    "cpu": ("CPU s", 2),
    "wall": ("Wall s", 2),
    "memory": ("Peak MiB", 0),
    "broker_cpu": ("Broker CPU s", 1),
    "source_cpu": ("Source CPU s", 1),
    "written": ("Written MiB", 1),
    "state": ("State MiB", 0),
    "threads": ("Threads", 0),
}


@dataclass(frozen=True)
class Verdict:
    work: str
    target: str
    figure: str
    is_met: bool


class Results:
    def __init__(self) -> None:
        self._costs: dict[str, list[Cost]] = {}
        self._keys: dict[str, int] = {}

    def add(self, run: str, keys: int, cost: Cost) -> None:
        memory = f", {cost.memory:.0f} MiB" if cost.memory else ""
        load = os.getloadavg()[0]
        print(f"{run}: {cost.cpu:.2f} s of CPU in {cost.wall:.2f} s{memory}; load average {load:.1f}", file=sys.stderr)
        self._costs.setdefault(run, []).append(cost)
        self._keys[run] = keys

    def show(self) -> bool:
        """Whether every target that was measured holds."""
        headings = [heading for heading, _ in COLUMNS.values()]
        print_table(["Run", "Keys", "Runs", *headings], [self._row(run) for run in self._costs])
        print_table(["Run", "Measure", "Median", "Mean", "Largest"], list(self._spreads()))
        print_table(["Work", "CPU"], list(self._figures()))
        verdicts = [*self._ratios(), *self._writes(), *self._memory()]
        rows = [[it.work, it.target, it.figure, "met" if it.is_met else "MISSED"] for it in verdicts]
        print_table(["Work", "Target", "Figure", "Verdict"], rows)
        return all(verdict.is_met for verdict in verdicts)

    def _values(self, run: str, measure: str) -> list[float]:
        """Empty if there was no such run, or if it lacks this measure."""
        values = [getattr(cost, measure) for cost in self._costs.get(run, [])]
        return [value for value in values if value is not None]

    def _ratio(self, ratio: Ratio) -> float | None:
        values = self._values(ratio.run, ratio.measure)
        baseline = self._values(ratio.baseline, ratio.measure)
        if not values or not baseline:
            return None
        return ratio.average(values) / ratio.average(baseline)

    def _row(self, run: str) -> list[str]:
        row = [run, f"{self._keys[run]:,}", str(len(self._costs[run]))]
        for measure, (_, digits) in COLUMNS.items():
            values = self._values(run, measure)
            row.append(f"{statistics.median(values):.{digits}f}" if values else "")
        return row

    def _spreads(self) -> Iterator[list[str]]:
        for run in (BETWEEN_SMALL, BETWEEN_LARGE):
            for measure in ("cpu", "written"):
                if values := self._values(run, measure):
                    figures = [statistics.median(values), statistics.mean(values), max(values)]
                    yield [run, COLUMNS[measure][0], *(f"{figure:.3f}" for figure in figures)]

    def _figures(self) -> Iterator[list[str]]:
        for ratio in RATIOS:
            figure = self._ratio(ratio)
            if figure is not None and ratio.most is None:
                yield [ratio.work, times(figure)]
        if FLINK in self._costs and FLINK_START in self._costs:
            cpu = {run: statistics.median(self._values(run, "cpu")) for run in self._costs}
            without_start = cpu[FLINK] - cpu[FLINK_START]
            yield ["Flink less its start-up", f"{without_start:.2f} s"]
            if "first load" in cpu:
                yield ["Flink less its start-up, against a first load", times(without_start / cpu["first load"])]

    def _ratios(self) -> Iterator[Verdict]:
        for ratio in RATIOS:
            figure = self._ratio(ratio)
            if figure is not None and ratio.most is not None:
                target = f"{'CPU' if ratio.measure == 'cpu' else 'wall time'} at most {times(ratio.most)}"
                yield Verdict(ratio.work, target, times(figure), figure <= ratio.most)

    def _writes(self) -> Iterator[Verdict]:
        if written := self._values(BETWEEN_LARGE, "written"):
            most = MOST_WRITTEN_BETWEEN_CENSUSES_MIB
            work = "Between censuses: the most that one run wrote"
            yield Verdict(work, f"at most {most} MiB", f"{max(written):.2f} MiB", max(written) <= most)

    def _memory(self) -> Iterator[Verdict]:
        """Every repeat must stay within the budget, so the largest counts."""
        for run in self._costs:
            peaks = self._values(run, "memory")
            if peaks and run not in OTHER_CONTENDERS:
                target = f"at most {MOST_MEMORY_MIB} MiB"
                yield Verdict(f"Peak memory: {run}", target, f"{max(peaks):.0f} MiB", max(peaks) <= MOST_MEMORY_MIB)


def times(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.1 else f"{ratio:.3g} times"


def print_table(head: list[str], rows: list[list[str]]) -> None:
    if not rows:
        return
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    print()
    for row in [head, ["-" * width for width in widths], *rows]:
        print("|", " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)), "|")
