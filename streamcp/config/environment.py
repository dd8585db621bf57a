"""`${NAME}` and `${NAME:-default}` in a value."""

import re
from collections.abc import Mapping

from streamcp.errors import InputError

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?")


class UnsetVariable(InputError):
    """A value needs a variable that the environment does not have."""


def substitute(text: str, environment: Mapping[str, str]) -> str:
    """Fill in the variables. What they hold is never read as YAML, or searched for more of them.

    >>> substitute("${HOST}:${PORT:-9092} $${HOST}", {"HOST": "kafka"})
    'kafka:9092 ${HOST}'
    """

    def filled(reference: re.Match[str]) -> str:
        name, default = reference["name"], reference["default"]
        if reference[0] == "$${":
            return "${"
        if name is None:
            raise InputError("write ${NAME} or ${NAME:-default}, or $${ for a literal ${")
        value = environment.get(name) or default
        if value is None:
            state = "empty" if name in environment else "not set"
            raise UnsetVariable(f"the environment variable {name} is {state}")
        return str(value)

    return _REFERENCE.sub(filled, text)
