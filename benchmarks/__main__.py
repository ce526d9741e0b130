"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all."""

import sys
from importlib import import_module

NAMES = (
    *("dead_node", "check", "crashing", "calls", "large", "pages", "fleet", "growth", "usage", "forecasts"),
    *("wait", "explain", "upgrade", "checks"),
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    import_module(f"benchmarks.{name}").main()
