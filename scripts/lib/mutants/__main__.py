"""Plants leaks in copies of libraries, and grades unpin on them."""

from __future__ import annotations

import argparse
import shlex
import shutil
import sys
from collections import Counter

from .catalogue import SETS, WORKLOADS, Catalogue, Mutant
from .find import find
from .grade import command, grade
from .overlay import Broken, Overlay
from .patch import patch


def choose(catalogues: list[Catalogue], names: list[str]) -> list[tuple[Catalogue, Mutant]]:
    everything = [(catalogue, mutant) for catalogue in catalogues for mutant in catalogue.mutants]
    for name in names:
        if not any(name in (mutant.name, mutant.library) for _, mutant in everything):
            sets = " or ".join(catalogue.name for catalogue in catalogues)
            sys.exit(f"error: the set {sets} has no mutant or library '{name}'")
    return [(c, m) for c, m in everything if not names or {m.name, m.library} & set(names)]


def search(catalogues: list[Catalogue], names: list[str]) -> bool:
    chosen = [
        (catalogue, library, workload)
        for catalogue in catalogues
        for library in catalogue.libraries.values()
        for workload in library.workloads()
        if not names or {library.name, workload.stem} & set(names)
    ]
    known = {name for _, library, workload in chosen for name in (library.name, workload.stem)}
    if unknown := set(names) - known:
        sys.exit(f"error: there is no library or workload '{min(unknown)}'")
    succeeded = True
    for catalogue, library, workload in chosen:
        try:
            find(catalogue, library, workload)
        except Broken as error:
            print(f"{workload.stem}: {error}", file=sys.stderr)
            succeeded = False
    return succeeded


def print_counts(title: str, mutants: list[Mutant]) -> None:
    print(f"{title}: {len(mutants)} mutants")
    for field in ("library", "precaution", "labelled"):
        counts = Counter(getattr(mutant, field) for mutant in mutants).most_common()
        print(f"  {field:10}", ", ".join(f"{name} {count}" for name, count in counts))


def describe(mutant: Mutant) -> str:
    lines = " ".join(f"{file}:{','.join(map(str, at))}" for file, at in mutant.lines.items())
    size = f"{mutant.growth / (1 << 20):5.1f} MiB"
    return f"{mutant.name:38} {mutant.precaution:14} {size}  {'|'.join(mutant.names)}  {lines}"


def print_shell(unpin: str, catalogue: Catalogue, mutant: Mutant) -> None:
    """The mutant stays in place until the next `shell`."""
    overlay = Overlay(catalogue.libraries[mutant.library], "shell")
    overlay.plant(mutant)
    print(f"# {describe(mutant)}\n# {overlay.packages / mutant.file}:{mutant.line}")
    print("unset PYTHONDONTWRITEBYTECODE")
    for name, value in overlay.variables().items():
        print(f"export {name}={shlex.quote(value)}")
    print(shlex.join(map(str, command(unpin, overlay, mutant))))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/mutants", description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    finding = verbs.add_parser("find", help="search for leaking mutants, and update the catalogue")
    finding.add_argument("names", nargs="*", metavar="LIBRARY|WORKLOAD")
    grading = verbs.add_parser("grade", help="grade unpin on one set")
    patching = verbs.add_parser("patch", help="grade the patches of `unpin fix` on one set")
    shell = verbs.add_parser("shell", help="print the commands that run one mutant")
    shell.add_argument("name", metavar="MUTANT")
    listing = verbs.add_parser("list", help="count the mutants, or describe those of one set")
    # The other sets are worth more for as long as nobody has looked, so they must be asked for.
    for verb in (grading, patching):
        verb.add_argument("--set", choices=SETS, default="work")
        verb.add_argument("names", nargs="*", metavar="MUTANT|LIBRARY")
        verb.add_argument("--jobs", type=int, default=1)
    for verb in (finding, shell, listing):
        verb.add_argument("--set", choices=SETS)
    for verb in (grading, patching, shell):
        verb.add_argument("--unpin", default=str(WORKLOADS.parents[1] / "build/bin/unpin"))
    return parser.parse_args()


def main() -> bool:
    options = parse()
    catalogues = [Catalogue.load(name) for name in ([options.set] if options.set else SETS)]
    if options.verb == "find":
        return search(catalogues, options.names)
    if options.verb in ("grade", "patch"):
        if not shutil.which(options.unpin):
            sys.exit(f"error: {options.unpin} is not a program. Run scripts/build, or give --unpin")
        judge = grade if options.verb == "grade" else patch
        return judge(options.unpin, choose(catalogues, options.names), max(1, options.jobs))
    if options.verb == "shell":
        print_shell(options.unpin, *choose(catalogues, [options.name])[0])
        return True
    for catalogue in catalogues:
        for mutant in catalogue.mutants if options.set else ():
            print(describe(mutant))
        print_counts(catalogue.name, catalogue.mutants)
    if not options.set:
        print_counts("all", [mutant for _, mutant in choose(catalogues, [])])
    return True


if __name__ == "__main__":
    sys.exit(not main())
