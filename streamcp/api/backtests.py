"""A backtest of a frame or a file."""

from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import msgspec

from streamcp.api.options import Options, settings_from
from streamcp.backtesting.clock import parse_label_delay
from streamcp.backtesting.results import Summary
from streamcp.backtesting.text import as_text

if TYPE_CHECKING:
    import polars as pl

    from streamcp.backtesting.comparison import Comparison


class Backtest:
    """What `backtest` returns. Printing it gives the command's table."""

    def __init__(self, comparison: "Comparison") -> None:
        self._comparison = comparison
        self.summary: Summary = comparison.summary

    def __repr__(self) -> str:
        notes = [f"\nnote: {note}" for note in self.summary.notes]
        return as_text(self.summary) + "\n" * bool(notes) + "".join(notes)

    @cached_property
    def decisions(self) -> "pl.DataFrame":
        """One row for each of the data's, in its order."""
        from streamcp.backtesting.decisions import decision_frame

        return decision_frame(self._comparison)

    def to_dict(self) -> dict[str, Any]:
        """The summary as `--json` prints it."""
        return msgspec.json.decode(msgspec.json.encode(self.summary), type=dict[str, Any])

    def to_html(self, path: str | Path | None = None) -> str:
        """The report, also written to `path` if one is given."""
        from streamcp.backtesting.report.page import render

        page = render(self._comparison)
        if path is not None:
            Path(path).write_bytes(page.encode())
        return page


def backtest(
    data: object,
    config: str | Path | None = None,
    name: str | None = None,
    *,
    label_delay: str | int | timedelta | None = None,
    **settings: Unpack[Options],
) -> Backtest:
    """Replay a pandas or Polars frame, or a file, through the service's engine.

    Give settings as keywords, or a config file and, if it has several monitors, a `name`.
    `label_delay` is how long after its row a label is known, such as "6h" or "200rows".
    """
    from streamcp.files.reader import read_table, table_from_frame

    name, monitor = settings_from(config, name, settings)
    delay = parse_label_delay(label_delay)
    is_file = isinstance(data, str | Path)
    table = read_table(str(data), monitor) if is_file else table_from_frame(data, monitor)

    from streamcp.backtesting.comparison import compare
    from streamcp.backtesting.stream import stream_of

    return Backtest(compare(stream_of(table, name, monitor, delay)))
