"""Records of the thresholds topic."""

import msgspec

from streamcp.core.results import Threshold

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Threshold).decode


def key_for(monitor: str, group: str) -> bytes:
    """Monitor names hold no slash, so the first one ends the name."""
    return f"{monitor}/{group}".encode()


def split_key(key: bytes) -> tuple[str, str]:
    """The monitor and the group in a record's key."""
    monitor, _, group = key.decode().partition("/")
    return monitor, group
