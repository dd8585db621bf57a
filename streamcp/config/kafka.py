"""How to reach Kafka."""

from typing import Any

from pydantic import ConfigDict

from streamcp.config.values import Section


class KafkaSettings(Section):
    """The cluster. Other keys are passed to kafka-python."""

    model_config = ConfigDict(extra="allow")

    bootstrap_servers: str | tuple[str, ...]
    """host:port, or several."""

    def options(self) -> dict[str, Any]:
        """Keyword arguments for kafka-python, with secrets revealed."""
        servers = self.bootstrap_servers
        listed = servers.split(",") if isinstance(servers, str) else servers
        return {**(self.model_extra or {}), "bootstrap_servers": [s.strip() for s in listed]}

    def secrets(self) -> list[str]:
        """Values that must never be shown."""
        return [str(v) for k, v in (self.model_extra or {}).items() if "password" in k and v]
