"""kafka-python's errors as one line that names the cause, and never a secret."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import errors

from streamcp.errors import BrokerError, InputError, StreamcpError, masked

_TLS_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")
_RETRY_SECONDS = (0.2, 0.5, 1.0, 2.0)
# A slow retry still picks up a rotated certificate, without hammering the broker's login.
_REFUSED_RETRY_SECONDS = 30.0


class AuthenticationError(StreamcpError):
    """A password or a certificate was refused, and trying again will not help."""


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Raise a kafka-python error as "cannot <doing>: <cause>"."""
    try:
        yield
    except errors.SaslAuthenticationFailedError as error:
        raise AuthenticationError(f"cannot {doing}: Kafka refused the SASL login") from error
    except errors.AuthorizationError as error:
        raise BrokerError(f"cannot {doing}: Kafka's ACLs forbid it ({_text(error)})") from error
    except (errors.KafkaConnectionError, errors.NodeNotReadyError) as error:
        raise BrokerError(
            f"cannot {doing}: a broker is down, or unreachable at the address that it advertises "
            f"({_text(error)})"
        ) from error
    except errors.KafkaError as error:
        raise BrokerError(f"cannot {doing}: {_text(error)}") from error


def retry_seconds(error: StreamcpError, earlier_failures: int) -> float:
    """How long a background thread waits before it connects again."""
    if not isinstance(error, BrokerError):
        return _REFUSED_RETRY_SECONDS
    return _RETRY_SECONDS[min(earlier_failures, len(_RETRY_SECONDS) - 1)]


def connection_failure(cause: BaseException | None, options: Mapping[str, Any]) -> StreamcpError:
    """Why a connection failed, and which setting to look at. No `cause` means no answer."""
    kind, reason = _diagnose(cause, options)
    reason = masked(reason, [str(v) for name, v in options.items() if "password" in name and v])
    servers = options["bootstrap_servers"]
    listed = servers if isinstance(servers, str) else ", ".join(servers)
    return kind(f"cannot connect to Kafka at {listed}: {reason}")


def _diagnose(
    cause: BaseException | None, options: Mapping[str, Any]
) -> tuple[type[StreamcpError], str]:
    text = _text(cause) if cause else "timed out"
    protocol = options.get("security_protocol", "PLAINTEXT")
    mechanism = options.get("sasl_mechanism")
    if isinstance(cause, errors.SaslAuthenticationFailedError):
        return AuthenticationError, (
            f"SASL {mechanism} authentication failed; "
            "check sasl_plain_username and sasl_plain_password"
        )
    if isinstance(cause, errors.UnsupportedSaslMechanismError):
        return AuthenticationError, f"the broker does not offer the SASL mechanism {mechanism}"
    if isinstance(cause, errors.IllegalSaslStateError):
        return AuthenticationError, "this listener does not use SASL; check security_protocol"
    # The library wraps every socket error, so a bare one comes from loading the files.
    if isinstance(cause, OSError) and any(options.get(name) for name in _TLS_FILES):
        files = ", ".join(f"{name} {options[name]}" for name in _TLS_FILES if options.get(name))
        return (
            InputError,
            f"cannot load the TLS files ({files}): {text}; check them and ssl_password",
        )
    # TLS errors survive the library's wrapping only as text.
    if found := re.search(r"certificate verify failed: (.*?)\.?(?: \(_ssl|$)", text):
        return AuthenticationError, (
            f"the broker's TLS certificate is not trusted ({found[1]}); "
            "check ssl_cafile and the host name"
        )
    if found := re.search(r"alert ([a-z ]*(?:certificate|unknown ca|handshake failure)\b)", text):
        return AuthenticationError, (
            f"the broker refused this client's TLS certificate ({found[1]}); "
            "check ssl_certfile and ssl_keyfile"
        )
    if "DNS" in text:
        return BrokerError, "it is unreachable (the host name is not known)"
    if found := re.search(r"unable to connect: (?:\[Errno \d+\] )?(.*)", text):
        return BrokerError, f"it is unreachable ({found[1]})"
    if found := re.fullmatch(r"(\d+) E[A-Z]+", text):
        return BrokerError, f"it is unreachable ({os.strerror(int(found[1])).lower()})"
    if isinstance(cause, errors.KafkaTimeoutError) or "timed out" in text:
        return BrokerError, "it is unreachable (no answer in time)"
    if "Handshake failed" in text:
        return BrokerError, "the TLS handshake failed; does this listener use TLS?"
    return BrokerError, (
        f"the connection was dropped ({text}); if the broker is up, "
        f"its listener may need other TLS or SASL settings than security_protocol {protocol}"
    )


def _text(error: BaseException) -> str:
    return (
        " ".join(str(error).replace("KafkaConnectionError: ", "").split()) or type(error).__name__
    )
