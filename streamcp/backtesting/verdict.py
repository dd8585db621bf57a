"""A backtest in one sentence."""

from streamcp.backtesting.results import Outcome, Summary
from streamcp.backtesting.wording import (
    SAMPLES,
    budget_used,
    counted,
    number,
    percent,
    promised,
)

# A group that is exactly on budget has at most this chance of an interval above it.
_BY_CHANCE = 0.05
_WORTH_SAYING = 0.1


def verdict(summary: Summary) -> str:
    """Whether the promise was kept, at what cost, and how the baselines did."""
    overall, own = summary.overall, summary.overall.streamcp
    sample = SAMPLES[summary.target.controls]
    misses = summary.target.controls == "misses"
    if own.status == "biased_labels":
        biased = sum(g.streamcp.status == "biased_labels" for g in summary.groups.values())
        where = f" in {counted(biased, 'group')}" if len(summary.groups) > 1 else ""
        return (
            f"No verdict: labels{where} come mostly from the most suspicious scores, so rates "
            "measured on them mislead; label a random sample too, with label_probability."
        )
    if own.error_ratio is None:
        count = overall.positives if misses else overall.negatives
        if not count:
            return f"No verdict: the data has no {sample}s to calibrate on."
        late = f", with labels {summary.label_delay} late" if summary.label_delay else ""
        return (
            f"No verdict: none of the {counted(count, sample)} met a threshold, because too few "
            f"came before a recalibration{late}."
        )
    measured = _measured(summary, own)
    if own.status == "too_few_labels":
        judged = own.judged_positives if misses else own.judged_negatives
        return f"Too few labels to tell: {measured}, on only {counted(judged, sample)}."
    goal = "the budget" if summary.target.controls == "false_alarms" else "the target"
    opening = {
        "within_budget": f"streamcp kept to {goal}",
        "at_budget": f"streamcp was within noise of {goal}",
        "over_budget": f"streamcp missed {goal}",
    }[own.status]
    unjudged = 1 - own.judged_rows / overall.rows
    if unjudged >= _WORTH_SAYING:
        measured += f", though {percent(unjudged)} of rows had no threshold"
    return f"{opening}{_exceptions(summary)}: {measured}{_baselines(summary)}."


def _figure(summary: Summary, outcome: Outcome) -> str:
    if per_hour := summary.target.per_hour:
        used = budget_used(outcome)
        return number(None if used is None else per_hour * used)
    return percent(promised(summary.target.controls, outcome.error_ratio))


def _measured(summary: Summary, own: Outcome) -> str:
    target, figure = summary.target, _figure(summary, own)
    allowed = percent(promised(target.controls, target.alpha))
    if target.controls == "coverage":
        size = number(own.mean_set_size)
        return f"{figure} coverage for a target of {allowed}, with a mean set size of {size}"
    if target.controls == "misses":
        cost = own.false_alarm_ratio
        paid = "" if cost is None else f", at {percent(cost)} false alarms"
        return f"{figure} recall for a target of {allowed}{paid}"
    caught = "" if own.recall is None else f", at {percent(own.recall)} recall"
    if target.per_hour:
        each = " per group" * (len(summary.groups) > 1)
        return f"{figure} false alarms an hour{each} with {number(target.per_hour)} allowed{caught}"
    return f"{figure} false alarms with {allowed} allowed{caught}"


def _exceptions(summary: Summary) -> str:
    judged = [g.streamcp for g in summary.groups.values() if g.streamcp.error_ratio is not None]
    over = sum(outcome.status == "over_budget" for outcome in judged)
    if summary.overall.streamcp.status == "over_budget" or not over:
        return ""
    expected = int(_BY_CHANCE * len(judged))
    chance = f" (chance could account for {min(over, expected):,})" if expected else ""
    return f" overall, but missed it in {over:,} of {len(summary.groups):,} groups{chance}"


def _baselines(summary: Summary) -> str:
    rolling, fixed = summary.overall.rolling, summary.overall.fixed
    text = f"; a plain rolling window gave {_figure(summary, rolling)}"
    if rolling.error_ratio is None:
        return ""
    if fixed.error_ratio is None:
        return text
    return f"{text} and a fixed percentile {_figure(summary, fixed)}"
