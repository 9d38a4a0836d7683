# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The driver's line coverage, summed over guests of the debug kernel."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

from lab import host
from .guest import Guest

GCOV = "/sys/kernel/debug/gcov"
BUILD_OPTION = "GCOV_PROFILE=y"


class Coverage:
    def __init__(self) -> None:
        self.lines: dict[str, dict[int, bool]] = defaultdict(dict)  # whether each has run

    def collect(self, guest: Guest) -> None:
        """The kernel keeps the counts of every load since the boot."""
        if not guest.exists(GCOV):
            return
        with tempfile.TemporaryDirectory() as directory:
            for name in guest.run(f"find {GCOV} -name '*.gcda'").out.split():
                built = Path(name.removeprefix(GCOV))
                # The whole path is kept, because two folders may have a file of the same name.
                data = Path(directory, built.relative_to("/"))
                data.parent.mkdir(parents=True, exist_ok=True)
                data.write_bytes(guest.read_bytes(name))
                data.with_suffix(".gcno").symlink_to(built.with_suffix(".gcno"))
                self._add(host.run("gcov", "--json-format", "--stdout", data))

    def _add(self, output: str) -> None:
        for file in json.loads(output[output.index("{"):])["files"]:
            # The build tree has a link to each of the checkout's files.
            source = Path(file["file"]).resolve()
            if source.is_relative_to(host.CHECKOUT):
                name = str(source.relative_to(host.CHECKOUT))
                for line in file["lines"]:
                    self.merge({name: {line["line_number"]: line["count"] > 0}})

    def merge(self, other: dict[str, dict[int, bool]]) -> None:
        for name, lines in other.items():
            for number, ran in lines.items():
                self.lines[name][number] = ran or self.lines[name].get(number, False)

    @property
    def percent(self) -> float:
        ran = [ran for lines in self.lines.values() for ran in lines.values()]
        return 100 * sum(ran) / max(len(ran), 1)

    def report(self) -> list[str]:
        rows = []
        for name, lines in sorted(self.lines.items()):
            missed = sorted(number for number, ran in lines.items() if not ran)
            rows.append(f"{name:20} {len(lines) - len(missed):4} of {len(lines):4}  "
                        + " ".join(map(str, missed)))
        total = sum(map(len, self.lines.values()))
        return [f"{'file':20} {'lines run':>12}  not run", *rows,
                f"{self.percent:.1f}% of {total} lines"]
