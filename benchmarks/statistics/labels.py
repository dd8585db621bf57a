"""Biased labels: how often they are recognised, what is held, and whether fair ones are accused."""

import numpy as np

from benchmarks.statistics import streams
from benchmarks.statistics.replay import events, replay
from benchmarks.statistics.reviews import Desk, Review, labelled_at_random, true_rate

TARGETED = {
    "our alarms": Review(),
    "our alarms, 3,000 events late": Review(delay=3000),
    "our alarms, reported twice": Review(twice=True),
    "our alarms, twice, late, 5% positives": Review(twice=True, delay=3000, positives=0.05),
    "the top 10%": Review(cut=0.9),
    "the top 10%, twice, late": Review(cut=0.9, twice=True, delay=3000),
    "the top half": Review(cut=0.5),
}
HARDER = {
    "our alarms and 1% of the rest": Review(others=0.01),
    "our alarms and 5% of the rest": Review(others=0.05),
    "our alarms, no unlabelled scores": Review(unlabelled=False),
    "the top 10%, no unlabelled scores": Review(cut=0.9, unlabelled=False),
}
_PATIENCE = 100_000
_LOOK = 1000


def until_recognised(seed, review):
    """Events from the first biased label to the finding, and the message in force a while later."""
    desk, waited = Desk(np.random.default_rng(seed), review), 0
    message = desk.run(review.fair_events)
    while message.status != "biased_labels" and waited < _PATIENCE:
        message, waited = desk.run(_LOOK), waited + _LOOK
    return waited, desk.run(3 * _LOOK)


def recognised(runs):
    rows = []
    for name, review in (TARGETED | HARDER).items():
        waits, messages = zip(*(until_recognised(s, review) for s in range(runs)), strict=True)
        held = np.mean([message.status == "biased_labels" for message in messages])
        rows.append(
            {
                "reviewed": name,
                "share held": held,
                "median events to notice": np.median(waits) if held > 0.5 else None,
                "median true rate / alpha": np.median([true_rate(m) for m in messages]),
            }
        )
    return rows


def _climbing(rng, count):
    return rng.normal(size=count) + 4.0 * (np.arange(count) * 5 // count)


FAIR = {
    **streams.EXCHANGEABLE,
    **streams.DEPENDENT,
    "climbing by 4 sd steps": _climbing,
    "always rising": lambda rng, count: np.arange(count),
    "always falling": lambda rng, count: -np.arange(count),
    "smooth wave": lambda rng, count: np.sin(np.arange(count) / 30),
}
_SHARES = (0.002, 0.02, 0.2, 0.5, 0.9, 1.0)
_DELIVERIES = ({}, {"delay": 20}, {"delay": 5000}, {"twice": True}, {"twice": True, "delay": 5000})


def accusations(stream, seed=0):
    """Findings of bias in a run for each share of labels and each way of delivering them."""
    rng = np.random.default_rng(seed)
    return [
        len(replay(labelled_at_random(rng, stream, share), **delivery).rows("biased_labels"))
        for share in _SHARES
        for delivery in _DELIVERIES
    ]


def accused(count):
    rng = np.random.default_rng(4)
    sources = {
        "synthetic": [events(draw(rng, count)) for draw in FAIR.values()],
        "real": [key for keys in streams.real().values() for key in keys],
    }
    found = {name: [n for s in keys for n in accusations(s)] for name, keys in sources.items()}
    return [{"streams": k, "runs": len(v), "findings of bias": sum(v)} for k, v in found.items()]
