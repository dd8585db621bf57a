import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcp.config.durations import format_duration, parse_duration
from streamcp.errors import InputError


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("7D", 604_800), ("1.5 h", 5400), ("0", 0)]
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["60", "1M", "-1s", "h", "", "1,5h", "1 month"])
def test_an_ambiguous_duration_is_refused(text):
    with pytest.raises(InputError, match="is not a duration"):
        parse_duration(text)


@given(st.integers(0, 10**10))
def test_whole_seconds_survive_being_written_and_read(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
