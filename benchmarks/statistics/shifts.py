"""Changes in the logit of a score, which starts as normal with mean -2 and deviation 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

_MEAN = -2.0


def as_score(z):
    return special.expit(z + _MEAN)


@dataclass(frozen=True)
class Shift:
    draw: Callable
    """From a generator and a count, to standardised logits."""
    density: Callable


def _of(law):
    return Shift(lambda rng, count: law.rvs(count, random_state=rng), law.pdf)


def _cluster(rest_mean):
    def draw(rng, count):
        inside = rng.random(count) < 0.02
        return np.where(inside, rng.normal(3, 0.5, count), rng.normal(rest_mean, 1, count))

    return Shift(
        draw, lambda z: 0.02 * stats.norm.pdf(z, 3, 0.5) + 0.98 * stats.norm.pdf(z, rest_mean)
    )


def _mean_score(density):
    z = np.linspace(-8, 8, 4001)
    return np.trapezoid(as_score(z) * density(z), z)


def _stretch(z):
    return np.where(z > 0, 1.4, 1.0)


_HELD = optimize.brentq(
    lambda mean: _mean_score(_cluster(mean).density) - _mean_score(stats.norm.pdf), -1, 0
)
SHIFTS = {
    "up 0.25 sd": _of(stats.norm(0.25)),
    "up 1 sd": _of(stats.norm(1)),
    "down 0.5 sd": _of(stats.norm(-0.5)),
    "1.3 times wider": _of(stats.norm(0, 1.3)),
    "2% from a cluster at +3 sd": _cluster(0.0),
    "the same, mean score held": _cluster(_HELD),
    "0.75 times as wide": _of(stats.norm(0, 0.75)),
    "Student's t, 5 degrees": _of(stats.t(5)),
    "upper half 1.4 times wider": Shift(
        lambda rng, count: _stretch(z := rng.normal(size=count)) * z,
        lambda z: stats.norm.pdf(z, 0, _stretch(z)),
    ),
}
