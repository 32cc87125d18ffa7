"""Draw the speed-ups in the first tables of docs/benchmarks.md: python -m benchmarks.chart"""

import re
from collections import defaultdict
from pathlib import Path

from matplotlib import figure, rc_context

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
ROW = re.compile(r"^\| ([^:|]+): (?:[^|]*\|){4} ([\d.]+) \|", re.MULTILINE)
TICKS = [0.5, 1, 2, 5, 10, 20]


def main() -> None:
    speedups = defaultdict(list)
    for work, ratio in ROW.findall(PAGE.read_text("utf-8").split("\n## Single dense ops")[0]):
        speedups[work].append(float(ratio))
    chart = figure.Figure((7.5, 5.5), layout="constrained")
    axes = chart.subplots()
    for work, ratios in sorted(speedups.items(), key=lambda item: max(item[1])):
        axes.plot(ratios, [work] * len(ratios), "o-", color="#1f6f8b", markersize=5)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the best peer; a dot for each input")
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.grid(color="#eeeeee")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "graphrt"}):
        chart.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
