"""Checks the source's layout: what each directory may include, that no includes run in a circle, and that a name
has one meaning. docs/internals/architecture.md gives the reasons."""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CORE = ("model/", "record/")
# What each directory may include, besides itself and lib/base. The longest prefix of a file's path decides.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "lib/base/": (),
    "lib/program/": (),
    "lib/net/": ("lib/program/",),
    "lib/": (),
    "record/": (),
    "model/": ("record/",),
    "collector/": ("record/", "lib/program/", "lib/net/"),
    "ingest/readers/": CORE,
    "ingest/": (*CORE, "lib/", "accounting/read/"),
    "accounting/read/": (*CORE, "lib/db/"),
    "accounting/write/": (*CORE, "lib/", "accounting/read/", "ingest/"),
    "reports/render/": CORE,
    "reports/documents/": (*CORE, "reports/render/"),
    "reports/": (*CORE, "lib/", "accounting/read/"),
    "cli/": ("",),
}
# Compute nodes need these directories, and have neither GLib nor libpq.
ON_NODES = ("lib/base/", "lib/program/", "lib/net/", "record/", "collector/")
WITHOUT_DATABASE = (*ON_NODES, "model/", "ingest/readers/", "reports/documents/", "reports/render/")

Sources = dict[str, str]


def read_sources() -> Sources:
    tops = sorted({prefix.split("/")[0] for prefix in MAY_INCLUDE})
    paths = [path for top in tops for path in sorted((ROOT / top).rglob("*.[ch]"))]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def includes(text: str) -> list[str]:
    return re.findall(r'^#include "(.+)"', text, re.MULTILINE)


def forbidden_includes(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        directory = max((prefix for prefix in MAY_INCLUDE if path.startswith(prefix)), key=len, default=None)
        if directory is None:
            yield f"{path} is in no known directory"
            continue
        for header in includes(text):
            if not header.startswith((directory, "lib/base/", *MAY_INCLUDE[directory])):
                yield f"{path} may not include {header}"
        if path.startswith(ON_NODES) and "#include <glib" in text:
            yield f"{path} may not include GLib"
        if path.startswith(WITHOUT_DATABASE) and "#include <libpq" in text:
            yield f"{path} may not include libpq"


def circles(sources: Sources) -> Iterator[str]:
    """A .c file and the header of the same name count as one module."""
    needs: dict[str, set[str]] = {path[:-2]: set() for path in sources}
    for path, text in sources.items():
        needs[path[:-2]] |= {header[:-2] for header in includes(text)} - {path[:-2]}
    while True:
        try:
            graphlib.TopologicalSorter(needs).prepare()
            return
        except graphlib.CycleError as error:
            circle: list[str] = error.args[1][::-1]
        yield "these modules include each other in a circle: " + " -> ".join(circle)
        needs[circle[0]].remove(circle[1])


def names_with_two_meanings(sources: Sources) -> Iterator[str]:
    tag = r"\b(?:struct|union|enum) (jt_\w+) \{"
    function = r"^(?!static)\w[^\n(;=]*?\b(jt_\w+)\([^;{]*\)\n\{"
    for pattern in (tag, function):
        places = defaultdict(list)
        for path, text in sources.items():
            for name in re.findall(pattern, text, re.MULTILINE):
                places[name].append(path)
        for name, paths in places.items():
            # The static binary has its own version of what static glibc lacks.
            if sum(not path.startswith("cli/portable/") for path in paths) > 1:
                yield f"{name} is defined in " + " and ".join(paths)


def main() -> int:
    sources = read_sources()
    faults = [*forbidden_includes(sources), *circles(sources), *names_with_two_meanings(sources)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
