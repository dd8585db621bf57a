"""What an alert is, apart from the format that it is written in."""

from dataclasses import dataclass
from typing import Literal

from streamcp.generate.links import Panel

VALUE = "<value>"
"""Stands for the query's value in a template; Prometheus and Grafana spell it differently."""


@dataclass(frozen=True, kw_only=True)
class Alert:
    """One alert for a whole monitor or deployment, however many of its parts are affected."""

    name: str
    severity: Literal["page", "ticket"]
    summary: str
    description: str
    """A Go template. It sees the labels of one affected part, and their count as `affected`."""
    panel: Panel
    condition: str
    """PromQL with a series for each affected part. The largest is the one described."""
    part: Literal["group", "reason", "topic"] | None = None
    """The label that tells those series apart; None if there is only ever one."""
    detail: str | None = None
    """PromQL for the value and labels to describe, if not the condition's. It may be absent."""
    pending_seconds: float = 0

    @property
    def query(self) -> str:
        """PromQL with at most one series."""
        if self.part is None:
            return self.condition
        described = self.condition
        if self.detail:
            described = (
                f"({self.detail})\nand on ({self.part}) ({self.condition})\n"
                f"or on () 0 * ({self.condition})"
            )
        return (
            f"topk(1, {described})\n* on () group_left (affected)\n"
            f'count_values("affected", count({self.condition}))'
        )
