"""Running a program to be measured: its wall time, CPU time and peak memory."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BUILD = Path(__file__).parents[1] / "build"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def run(*command, env=None):
    """Run a command to its end. Returns its cost and what it printed."""
    # A child inherits its parent's peak memory until it starts, so a small one starts it.
    done = subprocess.run(
        [sys.executable, "-S", __file__, *map(str, command)],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env={**os.environ, **(env or {})},
    )
    printed, _, cost = done.stdout.rstrip().rpartition("\n")
    return Cost(*json.loads(cost)), printed


def usage(pid):
    """CPU seconds, resident MB and peak MB of a running service and its helper, from /proc."""
    # Not at the top, since this file also runs alone.
    from tests.support.service import children

    seconds, now, peak = map(sum, zip(*map(_own_usage, [pid, *children(pid)]), strict=True))
    # The files in memory that the two share are in neither's resident size.
    shared = 0
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            shared += file.stat().st_blocks * 512e-6 if "memfd" in str(file.readlink()) else 0
    return seconds, now + shared, peak + shared


def _own_usage(pid):
    """With the time of the children that have ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    status = Path(f"/proc/{pid}/status").read_text()
    now, peak = (int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1000 for key in ("VmRSS", "VmHWM"))
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), now, peak


def total(page, name):
    """The sum of a metric's series. Parsing the whole page would slow what is being timed."""
    return sum(map(float, re.findall(rf"\nstreamcp_{name}(?:{{.*}})? (\S+)", page)))


def counted(service):
    """Events that the service's engines have taken in and committed."""
    page = service.get("/metrics")[1]
    return int(total(page, "events_total") + total(page, "unexported_events"))


def save(name, results):
    BUILD.mkdir(exist_ok=True)
    (BUILD / name).write_text(json.dumps(results, indent=1) + "\n")
    print(f"Written to build/{name}")


if __name__ == "__main__":
    started = time.perf_counter()
    _, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    seconds = time.perf_counter() - started
    print(f"\n{json.dumps([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000])}")
    sys.exit(os.waitstatus_to_exitcode(status))
