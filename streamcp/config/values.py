"""The kinds of value that settings are made of."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from streamcp.config.durations import parse_duration

_LONGEST_SECONDS = 1e6 * 31_557_600


class Section(BaseModel):
    """A frozen block of settings that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )


Duration = Annotated[
    float,
    Field(gt=0, le=_LONGEST_SECONDS),
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "examples": ["90s", "1h", "7d"]}),
]
"""Typed as text with a unit; held as seconds."""

Probability = Annotated[float, Field(gt=0, lt=1)]
FieldPath = Annotated[str, Field(pattern=r'^[^."\\\x00-\x1f]+(\.[^."\\\x00-\x1f]+){0,15}$')]
TopicName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
