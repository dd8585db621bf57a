"""The pieces of PromQL that alerts and panels are built from."""

import math
from dataclasses import dataclass, replace
from typing import Self

from streamcp.metrics.catalog import GROUP_METRICS, SERVICE_METRICS

_FULL_NAMES = {metric.name: metric.full_name for metric in (*GROUP_METRICS, *SERVICE_METRICS)}
# Prometheus counts nanoseconds in 64 bits.
_LONGEST_SECONDS = 100 * 365 * 86_400


def duration(seconds: float) -> str:
    """A duration as Prometheus and Grafana read it, rounded up to a whole second.

    >>> duration(0.1), duration(90), duration(7200)
    ('1s', '90s', '2h')
    """
    whole = math.ceil(min(seconds, _LONGEST_SECONDS))
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if whole >= size and whole % size == 0:
            return f"{whole // size}{unit}"
    return f"{whole}s"


@dataclass(frozen=True)
class Scope:
    """Some series of one deployment, and the labels that tell them apart once replicas are merged.

    A replica belongs to the deployment that its build_info names, so scrape jobs can have any
    name, and deployments that share a Prometheus can have monitors of the same name.
    """

    deployment: str
    matchers: tuple[str, ...] = ()
    by: str = ""

    def where(self, *matchers: str, by: str) -> Self:
        """A narrower scope."""
        return replace(self, matchers=(*self.matchers, *matchers), by=by)

    def selector(self, metric: str) -> str:
        """The metric's series in any deployment. A name that is not in the catalog raises."""
        matchers = f"{{{', '.join(self.matchers)}}}" if self.matchers else ""
        return _FULL_NAMES[metric] + matchers

    def own(self, series: str) -> str:
        """Those of `series` that come from a replica of this deployment."""
        return f"{series} and on (job, instance) {self._replicas}"

    def now(self, metric: str, merge: str = "max") -> str:
        """The metric as last scraped."""
        return self._merged(merge, self.own(self.selector(metric)))

    def over(
        self, function: str, metric: str, window: str, merge: str = "max", offset: str = ""
    ) -> str:
        """A range function of the metric, including replicas that have since gone."""
        span = f"[{window}] offset {offset}" if offset else f"[{window}]"
        replicas = f"last_over_time({self._replicas}{span})"
        series = f"{function}({self.selector(metric)}{span})"
        return self._merged(merge, f"{series} and on (job, instance) {replicas}")

    def age(self, metric: str) -> str:
        """A timestamp's age when it was scraped, so that a gap in scraping does not add to it."""
        selector = self.selector(metric)
        return self._merged("min", self.own(f"timestamp({selector}) - {selector}"))

    @property
    def _replicas(self) -> str:
        return f'{_FULL_NAMES["build_info"]}{{deployment="{self.deployment}"}}'

    def _merged(self, merge: str, series: str) -> str:
        return f"{merge} by ({self.by}) ({series})" if self.by else f"{merge}({series})"
