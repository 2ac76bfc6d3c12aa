"""Read each Heat template in some folders, and compare the result with Heat's."""

import argparse
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.templates import comparing, corpus, real_heat
from nova_holistic.cli import options
from nova_holistic.model.errors import InputError
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.patterns import checking
from nova_holistic.patterns.hot import kinds
from nova_holistic.patterns.pattern import Pattern

_COLUMNS = "templates, valid, with a server, read, compared, agree, servers, held"


class Tally:
    def __init__(
        self, values: Mapping[str, str], report: Callable[[str], object]
    ) -> None:
        self._values = values
        self.counts, self.reasons = Counter[str](), Counter[str]()
        self._report = report

    def add(self, path: Path, folder: Path) -> None:
        self.counts["templates"] += 1
        if not (valid := self._valid(path, folder)):
            return
        request, environments = valid
        self.counts["valid"] += 1
        if not any(kind in repr(request) for kind in (*kinds.SERVERS, *kinds.OPAQUE)):
            return
        self.counts["with a server"] += 1
        try:
            values = request["environment"]["parameters"]
            pattern, environment = corpus.read(path, environments, values)
            checking.resolve_levels(pattern, DEFAULTS.levels)
            rewritten = comparing.rewritten(pattern, {"environment": environment})
        except InputError as error:
            print(f"Not read: {error}")
            return
        self.counts["read"] += 1
        self._count_servers(pattern)
        real_heat.validate(rewritten)
        try:
            before = real_heat.create(request)
        except Exception as error:
            self._report(f"{path}: Heat cannot create it: {error!s:.200}")
            return
        after = real_heat.create(rewritten)
        differences = list(comparing.differences(pattern, before, after))
        self.counts.update(compared=1, agree=not differences)
        for each in differences:
            print(f"Differs: {path}: {each}")

    def _valid(self, path: Path, folder: Path) -> tuple[Any, list[Path]] | None:
        """Add environments until Heat knows each type, also in nested templates."""
        environments: list[Path] = []
        while True:
            valid = None
            try:
                request = corpus.gathered(path, environments, self._values)
                real_heat.validate(request)
                valid = request, environments
                real_heat.create(request)
            except Exception as error:
                more = corpus.environment_for(error, path, folder)
                if more and more not in environments:
                    environments.append(more)
                    continue
                if not valid:
                    self._report(f"{path}: Heat refuses it: {error!s:.200}")
            return valid

    def _count_servers(self, pattern: Pattern) -> None:
        """Servers whose number is unknown count as one."""
        held = sum(role.size for role in pattern.roles.values())
        self.counts.update(servers=held, held=held)
        for each in pattern.not_held:
            self.counts["servers"] += each.count or 1
            self.reasons[re.sub("'.*'", "...", each.reason)] += each.count or 1
            self._report(f"{each.file}, line {each.line}: not held: {each.reason}")


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.templates", description=__doc__
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument(
        "--verbose", action="store_true", help="also say what Heat refuses, and why"
    )
    parser.add_argument(
        "--parameter",
        type=options.pair,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for each template that has this parameter; may be repeated",
    )
    arguments = parser.parse_args()
    real_heat.start()
    total = Counter[str]()
    for folder in map(Path.resolve, arguments.folders):
        tally = Tally(
            dict(arguments.parameter), print if arguments.verbose else lambda _: None
        )
        for path in corpus.templates(folder):
            tally.add(path, folder)
        counts = (f"{tally.counts[name]} {name}" for name in _COLUMNS.split(", "))
        print(f"{folder.name}: {', '.join(counts)}")
        for reason, count in tally.reasons.most_common():
            print(f"    {count} not held: {reason}")
        total += tally.counts
    is_read = total["read"] >= 0.95 * total["with a server"] > 0
    return int(not is_read or total["agree"] < total["compared"])


if __name__ == "__main__":
    raise SystemExit(main())
