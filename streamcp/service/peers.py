"""Who else is in the consumer group. Each member's client id says who it is and what it runs."""

import hashlib
import secrets
import socket
import time
from collections.abc import Iterable
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import MemberToRemove

from streamcp.config.settings import Settings
from streamcp.errors import BrokerError

_MOST_MARKS = 64
_TWIN_SECONDS = 60.0


class Identity:
    """The same after a crash, so that a replica need not wait for its dead self to time out.

    Only speed rests on it. Whatever the identities, the group's generation fences each commit.
    """

    def __init__(self, settings: Settings, port: int) -> None:
        self._name, self._prefix = settings.name, settings.kafka.client_id or "streamcp"
        self._tag = _digest(socket.gethostname(), settings.http.host, str(port))[:16]
        marks = (_digest(name, m.input.topic)[:6] for name, m in settings.monitors.items())
        self._marks = sorted(marks)[:_MOST_MARKS]
        self._fenced_at = -_TWIN_SECONDS

    @property
    def transactional_id(self) -> str:
        return f"{self._name}.{self._tag}"

    @property
    def client_id(self) -> str:
        return f"{self._prefix}-{self._tag}-{'.'.join(self._marks)}"

    def fenced(self) -> None:
        """Once may be a transaction that timed out. Twice is a twin, of the same host and port."""
        if time.monotonic() - self._fenced_at < _TWIN_SECONDS:
            self._tag = secrets.token_hex(8)
        self._fenced_at = time.monotonic()

    def make_way(self, admin: KafkaAdminClient) -> None:
        """Before joining: remove this replica's earlier selves from the group."""
        selves = [m["member_id"] for m in self._members(admin) if self._tag in m["client_id"]]
        admin.remove_group_members(self._name, list(map(MemberToRemove, selves)))

    def refuse_strangers(self, admin: KafkaAdminClient) -> None:
        """Replicas share some monitor and its topic. Strangers would wipe each other's state."""
        for member in self._members(admin):
            marks = set(member["client_id"].rpartition("-")[2].split("."))
            if marks.isdisjoint(self._marks) and self._tag not in member["client_id"]:
                raise BrokerError(
                    f"the consumer group {self._name} is in use, from "
                    f"{member['client_host'].lstrip('/')}, by something with other monitors or "
                    "topics; give this deployment its own `name`, or stop the one that it replaces"
                )

    def unshared(self, admin: KafkaAdminClient, topics: Iterable[str]) -> set[str]:
        """Those of the topics that some member does not read, as while a new config rolls out."""
        # There is no metadata during a rebalance, after which this is asked again.
        read = [
            m["member_metadata"]["topics"] for m in self._members(admin) if m["member_metadata"]
        ]
        return {topic for topic in topics if any(topic not in each for each in read)}

    def _members(self, admin: KafkaAdminClient) -> Any:
        try:
            return admin.describe_groups([self._name])[self._name]["members"]
        except (errors.GroupIdNotFoundError, errors.CoordinatorNotAvailableError):
            # A new cluster has no coordinator until someone first asks for one.
            return []


def _digest(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()
