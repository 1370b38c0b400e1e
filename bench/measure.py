"""Timings, and the table of their ratios."""

import os
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster, Connection

Samples = list[float]


def timed(db: Connection, sql: str) -> float:
    """Milliseconds that the statements take, as a client sees them."""
    start = time.perf_counter()
    db.execute(sql)
    return (time.perf_counter() - start) * 1000


def server_seconds(cluster: Cluster) -> float:
    """The processor time of all of the server's processes, those that have ended too."""
    ticks = 0
    for pid in cluster.postmaster(), *cluster.processes():
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def quartiles(samples: Samples) -> Samples:
    return statistics.quantiles(samples, method="inclusive") if samples[1:] else samples * 3


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


class Contest(defaultdict[str, Samples]):
    """The samples of several contenders, whose order is reversed at each turn."""

    def __init__(self) -> None:
        super().__init__(list)

    def turns(self, count: int, warm_up: int = 1) -> Iterator[int]:
        """Numbers the turns from 0, and forgets the samples of the warm-up."""
        for turn in range(warm_up + count):
            if turn == warm_up:
                self.clear()
            yield turn

    def time(self, turn: int, contenders: dict[str, tuple[Connection, str]]) -> None:
        for name in reversed(contenders) if turn % 2 else contenders:
            self[name].append(timed(*contenders[name]))


class Report:
    """Prints a Markdown table row by row, and keeps a copy in a file."""

    def __init__(self, path: Path, heading: str) -> None:
        self.path = path
        self.missed = 0
        path.write_text("")
        self.write(f"{heading}\n")
        self.row("Case", "Ours", "Compared with", "Ratio (quartiles)", "Target", "pg_ivm")
        self.write("|---" * 6 + "|")

    def write(self, line: str) -> None:
        print(line, flush=True)
        with open(self.path, "a") as copy:
            print(line, file=copy)

    def row(self, *cells: str) -> None:
        self.write(f"| {' | '.join([*cells, *[''] * (6 - len(cells))])} |")

    def verdict(self, target: str, met: bool) -> str:
        self.missed += not met
        return f"{target}: {'met' if met else '**missed**'}"

    def compare(
        self,
        case: str,
        ours: Samples,
        rival: str,
        theirs: Samples,
        *,
        at_most: float | None = None,
        speedup: float | None = None,
        pg_ivm: str = "",
    ) -> float:
        """Reports our time over theirs or, given a speedup to reach, theirs over ours."""
        mine, other = quartiles(ours), quartiles(theirs)
        above, below = (mine, other) if speedup is None else (other, mine)
        low, ratio, high = (a / b for a, b in zip(above, reversed(below), strict=True))
        target = ""
        if at_most:
            target = self.verdict(f"at most {at_most:g}", ratio <= at_most)
        if speedup:
            target = self.verdict(f"at least {speedup:g}", ratio >= speedup)
        unit = "times the time" if speedup is None else "times as fast"
        self.row(
            case,
            f"{figure(mine[1])} ms",
            f"{rival}, {figure(other[1])} ms",
            f"{figure(ratio)} {unit} ({figure(low)} to {figure(high)})",
            target,
            pg_ivm,
        )
        return ratio

    def compare_memory(
        self, case: str, ours: float, rival: str, theirs: float, *, at_most: float
    ) -> None:
        """Reports our megabytes over theirs."""
        verdict = self.verdict(f"at most {at_most:g}", ours <= at_most * theirs)
        ratio = f"{ours / theirs:.2f} times the memory"
        self.row(case, f"{ours:.1f} MB", f"{rival}, {theirs:.1f} MB", ratio, verdict)


@dataclass
class Run:
    """What every case is given."""

    cluster: Cluster
    report: Report
    output: Path
    quick: bool
    orders: int
    repeats: int
    only: list[str]

    def wants(self, query: str) -> bool:
        return not self.only or query.lower() in self.only

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def pgbench(self, script: str, *options: str) -> float:
        """Transactions a second of the script, in the database "bench"."""
        output = self.cluster.run("pgbench", "-n", "-f-", *options, "bench", input=script).stdout
        return float(re.findall(r"tps = ([\d.]+)", output)[0])
