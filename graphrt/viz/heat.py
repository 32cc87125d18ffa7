"""A profile as a picture."""

from collections.abc import Sequence
from typing import Any

from graphrt.viz.picture import Picture, blank, label


def draw(rows: Sequence[Any], limit: int) -> Picture:
    """The first of a profiler's rows. A dotted edge passes through others."""
    picture, total = blank("profile"), sum(row.seconds for row in rows)
    names = {row: str(number) for number, row in enumerate(rows[:limit])}
    for row, name in names.items():
        figures = (
            f"{row.seconds * 1e3:.3g} ms, {row.seconds / total:.0%}, {row.nbytes / 1e6:.3g} MB"
        )
        heat = max(row.seconds, 0) / rows[0].seconds
        colour = f"{0.15 * (1 - heat):.3f} {0.08 + 0.62 * heat:.3f} 1"  # hue, saturation, value
        picture.node(name, label(row.op, row.where, figures), fillcolor=colour)
        waiting, seen = list(row.sources), set(row.sources)
        while waiting:
            if (source := waiting.pop()) not in names:
                waiting += source.sources.keys() - seen
                seen.update(source.sources)
            elif source in row.sources:
                picture.edge(names[source], name, label(f" {row.sources[source]}"))
            else:
                picture.edge(names[source], name, style="dotted")
    return picture
