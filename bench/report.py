"""Collects tables, targets and losses, and prints them or writes them into a Markdown page."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.programs import BenchError

OURS = "snugalloc"


def escaped(text: str) -> str:
    """A file's name, as text in a Markdown table."""
    return re.sub(r"[^\w ./,:+=()-]", lambda match: f"&#{ord(match[0])};", text)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 or value == int(value) else f"{value:.1f}"


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: list[Sequence[str]] = field(default_factory=list)
    text_columns: int = 1  # the others hold numbers

    def markdown(self) -> str:
        rule = ["---" if i < self.text_columns else "--:" for i in range(len(self.header))]
        return "".join(f"| {' | '.join(row)} |\n" for row in [self.header, rule, *self.rows])

    def text(self) -> str:
        rows = [[re.sub(r"\*\*(.*?)\*\*", r"\1*", c) for c in r] for r in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                cell.ljust(width) if i < self.text_columns else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )
        return "\n".join([f"\n{self.title}\n", *lines])


@dataclass(frozen=True)
class _Loss:
    case: str
    ours: float
    theirs: float


class Report:
    """One part of the page: it fills the blocks `NAME targets`, `NAME losses` and `NAME tables`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._targets = Table("Targets", ["Target", "Result", "Outcome"], text_columns=3)
        self._tables: list[Table] = []
        self._losses: dict[tuple[str, str], list[_Loss]] = defaultdict(list)
        self._contests: Counter[tuple[str, str]] = Counter()

    def table(self, title: str, header: Iterable[str]) -> Table:
        self._tables.append(Table(title, list(header)))
        return self._tables[-1]

    def target(self, text: str, result: str, met: bool) -> None:
        self._targets.rows.append([text, result, "met" if met else "**missed**"])

    def compare(self, measure: str, case: str, values: Mapping[str, float | None]) -> list[str]:
        """A cell for each allocator, where less is better and None means that it did not finish.

        Ours is bold, and counted as a loss, wherever a peer does better.
        """
        cells = {name: "fails" if v is None else number(v) for name, v in values.items()}
        ours = float("inf") if values[OURS] is None else values[OURS] or 0
        lost = False
        for peer, theirs in values.items():
            self._contests[measure, peer] += 1
            if theirs is not None and theirs < ours and cells[peer] != cells[OURS]:
                self._losses[measure, peer].append(_Loss(case, ours, theirs))
                lost = True
        return [f"**{cell}**" if lost and name == OURS else cell for name, cell in cells.items()]

    def _loss_table(self) -> Table:
        header = ["Measure", "Loses to", "In", "Widest gap", "Ours", "Theirs"]
        table = Table("Where snugalloc loses (each case is marked above)", header, text_columns=4)
        for (measure, peer), losses in self._losses.items():
            worst = max(losses, key=lambda loss: loss.ours - loss.theirs)
            share = f"{len(losses)} of {self._contests[measure, peer]}"
            ours = "fails" if worst.ours == float("inf") else number(worst.ours)
            table.rows.append([measure, peer, share, worst.case, ours, number(worst.theirs)])
        return table

    def text(self) -> str:
        tables = [*self._tables, self._loss_table(), self._targets]
        return "\n".join([f"\n==== {self.name} ====", *(t.text() for t in tables if t.rows)])

    def write(self, page: Path) -> None:
        losses = self._loss_table()
        folded = "\n".join(
            f"<details><summary>{table.title}</summary>\n\n{table.markdown()}\n</details>\n"
            for table in self._tables
            if table.rows
        )
        write_block(page, f"{self.name} targets", self._targets.markdown())
        write_block(page, f"{self.name} losses", losses.markdown() if losses.rows else "None.\n")
        write_block(page, f"{self.name} tables", folded)


def write_block(page: Path, name: str, content: str) -> None:
    begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchError(f"{page} lacks the markers {begin.strip()} and {end}")
    page.write_text(f"{before}{begin}\n{content}\n{end}{after}")
