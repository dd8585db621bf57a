import math
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binom

from streamcp.core import ranks

ALPHAS = st.integers(1, 999).map(lambda thousandths: Fraction(thousandths, 1000))
CONFIDENCES = st.sampled_from(["0.1", "0.5", "0.75", "0.9", "0.95", "0.99", "0.999999"])


def exact_rank(n, alpha, confidence):
    """The smallest k with P(Binomial(n, 1 - alpha) <= k - 1) >= confidence, or n + 1."""
    total = Fraction(0)
    for below in range(n):
        total += math.comb(n, below) * (1 - alpha) ** below * alpha ** (n - below)
        if total >= confidence:
            return below + 1
    return n + 1


@given(st.integers(0, 10**9), ALPHAS)
def test_the_rank_is_the_ceiling_in_exact_fractions(n, alpha):
    assert n + 1 - ranks.depth(n, *alpha.as_integer_ratio(), 0.0) == math.ceil(
        (n + 1) * (1 - alpha)
    )


@given(st.integers(0, 150), ALPHAS, CONFIDENCES)
@example(1, Fraction(1, 2), "0.5")
@example(2, Fraction(1, 2), "0.75")
@example(149, Fraction(1, 2), "0.5")
def test_the_rank_with_confidence_matches_the_exact_binomial(n, alpha, confidence):
    depth = ranks.depth(n, *alpha.as_integer_ratio(), float(confidence))
    assert n + 1 - depth == exact_rank(n, alpha, Fraction(confidence))


@given(st.integers(1000, 10**7), ALPHAS, CONFIDENCES)
def test_large_windows_get_the_deepest_rank_that_keeps_the_confidence(n, alpha, confidence):
    depth = ranks.depth(n, *alpha.as_integer_ratio(), float(confidence))
    risk = float(1 - Fraction(confidence))
    assert binom.cdf(depth - 1, n, float(alpha)) <= risk * (1 + 1e-6)
    assert binom.cdf(depth, n, float(alpha)) > risk * (1 - 1e-6)


@given(ALPHAS | ALPHAS.map(lambda alpha: alpha / 1000), CONFIDENCES | st.just("0"))
@example(Fraction(1, 2), "0.75")
@example(Fraction(9, 10), "0.99")
def test_needed_is_the_first_count_with_a_threshold(alpha, confidence):
    target = *alpha.as_integer_ratio(), float(confidence)
    needed = ranks.needed(*target)
    assert ranks.depth(needed, *target) >= 1
    assert ranks.depth(needed - 1, *target) == 0


@given(st.fractions(0, 1, max_denominator=10**18).filter(lambda a: 0 < a < 1), st.integers(1, 200))
def test_round_down_is_the_best_fraction_and_keeps_every_depth(alpha, limit):
    rounded = ranks.round_down(alpha, limit)
    assert rounded == max(Fraction(math.floor(alpha * q), q) for q in range(1, limit + 1))
    for n in range(limit):
        assert ranks.depth(n, *rounded.as_integer_ratio(), 0.0) == math.floor((n + 1) * alpha)


@pytest.mark.parametrize("typed", [0.001, "0.001", "1e-3", Fraction(1, 1000)])
def test_alpha_is_taken_as_typed(typed):
    assert ranks.as_typed(typed) == Fraction(1, 1000)
