"""Run all speed benchmarks, or the named ones, in separate processes: ``python -m benchmarks [NAME...]``.

``python -m benchmarks real`` prints the accuracy on every real data set.
"""

import subprocess
import sys

SPEED_BENCHMARKS = (
    "commands",
    "scale",
    "reading",
    "matching",
    "matching_country",
    "roughness_speed",
    "tiles",
    "video",
)

if __name__ == "__main__":
    exit_codes = [
        subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])
        for name in sys.argv[1:] or SPEED_BENCHMARKS
    ]
    sys.exit(any(exit_codes))
