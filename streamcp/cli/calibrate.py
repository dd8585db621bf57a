"""`streamcp calibrate`: one threshold from a file."""

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from streamcp.cli import data_options
from streamcp.core.labels import NEGATIVE, POSITIVE

if TYPE_CHECKING:
    from streamcp.core.calibration import Calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    data_options.add_data(parser)
    data_options.add_target(parser)
    data_options.add_columns(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.epilog = "Exit status: 0 if calibrated, 1 if there is too little data, 2 for bad input."


def run(args: argparse.Namespace) -> int:
    """Print the threshold, or how much more data it needs."""
    from streamcp.core.calibration import calibrate, error_rate, probability
    from streamcp.files.scores import read_scores

    # A mistyped option should not have to wait for a large file.
    error_rate(args.alpha, args.recall)
    if args.confidence is not None:
        probability(args.confidence, "confidence")
    data = read_scores(args.data, args.score, args.label, data_options.label_codes(args))
    data_options.show_notes(data.notes)
    labels, others = None, data.score[:0]
    if data.label is not None:
        # Unlabelled rows pass as the kind that does not count.
        labels = data.label != NEGATIVE if args.recall is None else data.label == POSITIVE
        others = data.score[data.label == (POSITIVE if args.recall is None else NEGATIVE)]
    found = calibrate(
        data.score,
        args.alpha,
        args.confidence,
        labels=labels,
        recall=args.recall,
        alarm_when=args.alarm_when,
    )
    measurable = found.threshold is not None and len(others)
    others_alarmed = float(found.alarms(others).mean()) if measurable else None
    if args.json:
        observed = "observed_recall" if args.recall is None else "observed_false_alarm_ratio"
        print(json.dumps({**asdict(found), "rows": len(data.score), observed: others_alarmed}))
    else:
        print(_report(found, len(data.score), len(others), others_alarmed))
    return 0 if found.status == "calibrated" else 1


def _report(found: "Calibration", rows: int, others: int, others_alarmed: float | None) -> str:
    on_negatives = found.controls == "false_alarms"
    kind, other_kind = ("negatives", "positives") if on_negatives else ("positives", "negatives")
    rate = "false-alarm rate" if on_negatives else "miss rate"
    how = f"with {_percent(found.confidence)} confidence" if found.confidence else "on average"
    promise = f"{rate} at most {_percent(found.alpha)}, {how}"
    if found.threshold is None:
        lines = {
            "threshold": "none: too little data",
            "needed": f"{found.needed:,} {kind} for a {promise}",
            "found": f"{found.n:,} {kind} in {rows:,} rows",
        }
    else:
        lines = {
            "threshold": f"{found.threshold!r} (alarm when the score is {found.alarm_when} it)",
            "guarantee": f"{promise}, if new {kind} are exchangeable with these",
            "from": f"rank {found.rank:,} of {found.n:,} {kind} in {rows:,} rows",
        }
    if others_alarmed is not None:
        lines["alarms on"] = f"{others_alarmed:.1%} of the file's {others:,} {other_kind}"
    if found.percentile is not None:
        lines["percentile"] = f"{found.percentile:.10g} (the plain one, with no guarantee)"
    return "\n".join(f"{name:<12}{text}" for name, text in lines.items())


def _percent(ratio: float) -> str:
    return f"{100 * ratio:.12g}%"
