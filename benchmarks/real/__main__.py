"""Print one table of all real data sets, or of the named modules: ``python -m benchmarks.real [NAME...]``."""

import pkgutil
import sys
from importlib import import_module

from benchmarks import real
from benchmarks.harness import SHARED_DATA, print_table

_SUPPORT_MODULES = ("__main__", "datasets")


def list_benchmark_names():
    """List the modules of `benchmarks.real` that define ``measure_rows``, in alphabetical order."""
    names = (module.name for module in pkgutil.iter_modules(real.__path__))
    return sorted(name for name in names if name not in _SUPPORT_MODULES and not name.startswith("_"))


def main(names):
    """Print the rows of the benchmarks `names`, or of all benchmarks if `names` is empty."""
    available = list_benchmark_names()
    if unknown := [name for name in names if name not in available]:
        sys.exit(f"NAME must be one of {', '.join(available)}, got {', '.join(unknown)}.")
    if not SHARED_DATA.is_dir():
        sys.exit(f"The real data sets are missing: {SHARED_DATA} is not a directory. NOTICE.md lists them.")
    rows = []
    for name in names or available:
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        rows += import_module(f"benchmarks.real.{name}").measure_rows()
    if rows:
        print_table("Real recordings", [{name: row[name] for name in real.COLUMN_NAMES} for row in rows])


if __name__ == "__main__":
    main(sys.argv[1:])
