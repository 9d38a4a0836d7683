# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Tables in Markdown, lined up for a terminal."""

from typing import Iterable, Sequence


def show(title: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column is text, and the rest are figures."""
    lines = [heading, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    print(f"\n{title}\n")
    for label, *cells in lines:
        print("|", " | ".join([label.ljust(first), *map(str.rjust, cells, widths)]), "|",
              flush=True)
