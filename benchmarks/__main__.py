"""Run the benchmarks."""

import argparse
import os
import subprocess
import sys
from importlib import import_module

from benchmarks.harness import measuring, scratch_folder
from tests.support.processes import ROOT

NAMES = (
    *("dead_node", "check", "crashing", "calls", "scaling", "large", "pages", "fleet", "growth", "usage", "forecasts"),
    *("wait", "explain", "upgrade", "checks", "teams"),
)
# These measure another revision's code on today's data.
COMPARED = ("check", "crashing", "large", "fleet")
# This one writes its history in SQL, which fits only its own revision's tables.
COMPARED_BY_ITS_OWN = ("pages",)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(NAMES)}")
parser.add_argument("--against", metavar="REVISION", help="measure this git revision first, and compare with it")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")

# An installed package is compiled already.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
with scratch_folder() as earlier:
    if arguments.against:
        archive = subprocess.run(["git", "archive", arguments.against], cwd=ROOT, stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            sys.exit(archive.returncode)
        subprocess.run(["tar", "-xC", earlier], input=archive.stdout, check=True)
        (earlier / ".servers").symlink_to(ROOT / ".servers")
    for name in arguments.names or NAMES:
        benchmark = import_module(f"benchmarks.{name}")
        if arguments.against and name in (*COMPARED, *COMPARED_BY_ITS_OWN):
            with measuring(arguments.against, earlier):
                if name in COMPARED:
                    benchmark.main()
                else:
                    subprocess.run([sys.executable, "-m", "benchmarks", name], cwd=earlier, check=True)
        benchmark.main()
