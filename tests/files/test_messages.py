import json
from collections import defaultdict

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcp.config.monitor import MonitorSettings
from streamcp.core.events import SECOND
from streamcp.errors import InputError
from streamcp.files import messages
from streamcp.files.reader import table_from_frame

NOW = 1_800_000_000 * SECOND


def test_events_take_the_monitors_shape_and_words(read, monitor_with):
    settings = {
        "fields": {"score": "out.p", "label": "out.truth"},
        "group_by": ["who.id"],
        "labels": {"negative": ["ham"]},
    }
    content = (
        "timestamp,out.p,out.truth,who.id,threshold,other\n"
        "1706713440.5,1e-7,0,007,,x\n1706713440,2,TRUE,é,0.5,x\n1706713440,3,,007,,x\n"
    )
    encoded = messages.encode_events(read(content, **settings), monitor_with(**settings))
    time = "2024-01-31T15:04:00"
    assert [json.loads(event) for event in encoded] == [
        {"timestamp": f"{time}.500Z", "who": {"id": "007"}, "out": {"p": 1e-7, "truth": "ham"}},
        {
            "timestamp": f"{time}Z",
            "who": {"id": "é"},
            "out": {"p": 2, "truth": 1},
            "threshold": 0.5,
        },
        {"timestamp": f"{time}Z", "who": {"id": "007"}, "out": {"p": 3}},
    ]


def test_row_numbers_are_not_sent_as_times(read, monitor_with):
    [event] = messages.encode_events(read("0.5\n"), monitor_with())
    assert json.loads(event) == {"score": 0.5, "label": 0}


@given(
    st.lists(st.tuples(st.sampled_from("abcé"), st.integers(0, 3)), min_size=1, max_size=40),
    st.integers(1, 3),
    st.integers(70, 400),
)
def test_each_group_keeps_to_one_partition_in_stable_time_order(
    monitor_with, rows, partitions, size
):
    monitor = monitor_with(group_by=["key"])
    frame = pl.DataFrame(rows, ["key", "timestamp"], orient="row").with_row_index("score")
    table = table_from_frame(frame, monitor)
    arrived, homes = defaultdict(list), defaultdict(set)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "_ROWS_AT_ONCE", 16)
        packed = list(
            messages.pack(table, messages.encode_events(table, monitor), partitions, size)
        )
    for partition, value, count in packed:
        assert len(value) <= size and len(json.loads(value)) == count
        for event in json.loads(value):
            arrived[event["key"]].append(event["score"])
            homes[event["key"]].add(partition)
    in_order = sorted(range(len(rows)), key=lambda row: rows[row][1])
    assert arrived == {key: [row for row in in_order if rows[row][0] == key] for key, _ in rows}
    assert all(len(home) == 1 and home <= set(range(partitions)) for home in homes.values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": {"groups": 1}}, "2 groups, and limits.groups is 1"),
        ({"limits": {"group_name_length": 2}}, "row 2: the group's name is longer"),
        ({"window": {"max_age": "1m"}}, "row 2: the timestamp is further in the future"),
    ],
)
def test_what_the_service_would_reject_is_refused(settings, message):
    base = {"input": {"topic": "t", "group_by": ["key"]}, "target": {"alpha": 0.1}}
    frame = pl.DataFrame({"score": 1, "key": ["a", "long"], "timestamp": [0, NOW // SECOND + 31]})
    table = table_from_frame(frame, MonitorSettings(**base))
    messages.refuse_unacceptable(table, MonitorSettings(**base), NOW)
    with pytest.raises(InputError, match=message):
        messages.refuse_unacceptable(table, MonitorSettings(**base, **settings), NOW)
