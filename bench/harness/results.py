"""The stored results, and the paired ratios that are drawn from them."""

import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from . import Failure
from .model import METRICS, NGINX, Series, digits

FORMAT = 1
# Ratios this close to 1 are within the noise of a shared machine.
TIE = 1.05


@dataclass(frozen=True)
class Ratio:
    """The median and the range of the per-round ratios."""

    median: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "ahead" if self.median > TIE else "behind" if self.median < 1 / TIE else "level"

    def __str__(self) -> str:
        spread = f" ({digits(self.low)}–{digits(self.high)})" if self.low != self.high else ""
        return f"{digits(self.median)}×{spread}"


@dataclass(frozen=True)
class Result:
    date: str
    hardware: str
    versions: list[str]
    seconds: float = 0
    contenders: dict[str, Series] = field(default_factory=dict)
    # The report of a benchmark that has its own method.
    text: str = ""

    def median(self, name: str, metric: str) -> float:
        return statistics.median(self.contenders[name][metric])

    def advantage(self, name: str, metric: str, over: str = NGINX) -> Ratio | None:
        """Above 1, `name` is the better one. None if the two were not both measured."""
        if name not in self.contenders or over not in self.contenders:
            return None
        pairs = zip(self.contenders[name][metric], self.contenders[over][metric], strict=False)
        ratios = [a / b if METRICS[metric].higher_is_better else b / a for a, b in pairs if a > 0 and b > 0]
        return Ratio(statistics.median(ratios), min(ratios), max(ratios)) if ratios else None


class Results(dict[str, Result]):
    """The latest result of each workload."""

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_text(encoding="utf-8-sig"))
            if stored["format"] != FORMAT:
                raise Failure(f"{path} has format {stored['format']}, not {FORMAT}")
            return cls({name: Result(**fields) for name, fields in stored["workloads"].items()})
        except (ValueError, KeyError, TypeError) as error:
            raise Failure(f"{path} is not a results file: {error}") from error

    def save(self, path: Path) -> None:
        workloads = {name: asdict(result) for name, result in sorted(self.items())}
        text = json.dumps({"format": FORMAT, "workloads": workloads}, indent=1)
        # One line for each list of numbers keeps the file readable.
        text = re.sub(r"\[\n[-+\d.e,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
        path.write_text(text + "\n")
