"""Seeded streams of scores, as Polars frames."""

import numpy as np
import polars as pl

START = 1_700_000_000


def scored(rows=3000, seed=0, groups=("a", "b"), positives=0.1, shift=0.0, gap=7):
    """Normal scores, positives 2.5 sd higher, and a `shift` from half way. Times never tie."""
    rng = np.random.default_rng(seed)
    label = (rng.random(rows) < positives).astype(np.int64)
    return pl.DataFrame(
        {
            "timestamp": START + np.cumsum(rng.integers(1, 2 * gap, rows)),
            "key": pl.Series(groups).gather(rng.integers(0, len(groups), rows)),
            "score": rng.normal(size=rows) + 2.5 * label + shift * (np.arange(rows) >= rows // 2),
            "label": label,
        }
    )


def classified(rows=3000, seed=0, classes=("cat", "dog", "fox")):
    """Class probabilities, and a true class drawn from them."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.linspace(0.8, 0.3, len(classes)), rows)
    true = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return pl.DataFrame(
        {
            "timestamp": START + np.arange(rows) * 5,
            **{f"probabilities.{name}": chances[:, i] for i, name in enumerate(classes)},
            "label": pl.Series(classes).gather(true),
        }
    )
