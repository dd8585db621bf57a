"""Rows of the report."""

from benchmarks.processes import Cost, median


def race(case, peer, events, ours, theirs, runs, part=None):
    """Run two functions that each return a Cost, in turn, and compare their medians.

    `part` does only some of our work, and so shows the most that the speed-up could be.
    """
    costs = [[side() for side in (ours, theirs, part) if side] for _ in range(runs)]
    mine, other, *parts = (median(side) for side in zip(*costs, strict=True))
    row = {
        "case": case,
        "peer": peer,
        "ours": round(events / mine.seconds),
        "theirs": round(events / other.seconds),
        "unit": "events/s",
        "speedup": round(other.seconds / mine.seconds, 2),
        "events": events,
    }
    for field in Cost._fields:
        row[f"ours_{field}"] = round(getattr(mine, field), 2)
        row[f"theirs_{field}"] = round(getattr(other, field), 2)
    for least in parts:
        row["bound"] = round(other.seconds / least.seconds, 2)
        print(f"{case}: a part of the work alone gives {row['bound']}x")
    print(
        f"{case}: {row['speedup']}x {peer}; {row['ours']:,} against {row['theirs']:,} events/s, "
        f"{mine.cpu_seconds:.1f} against {other.cpu_seconds:.1f} CPU s, "
        f"{mine.peak_mb:.0f} against {other.peak_mb:.0f} MB",
        flush=True,
    )
    return row


def figure(case, value, unit):
    """A measurement that has no peer."""
    print(f"{case}: {value:,.3f} {unit}", flush=True)
    return {"case": case, "value": round(value, 3), "unit": unit}
