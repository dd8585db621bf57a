"""Scores and labels alone, for one threshold. This needs no config, and so starts quickly."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamcp.core.events import Floats
from streamcp.core.labels import LabelCodes
from streamcp.errors import InputError
from streamcp.files import cells
from streamcp.files.formats import open_sheet
from streamcp.files.sheet import Hints, Sheet, plain_name, shown


@dataclass(frozen=True)
class Scores:
    """A file's scores, in its order."""

    score: Floats
    label: NDArray[np.int8] | None
    """None if the file has no label column."""
    notes: list[str]


def score_column(sheet: Sheet, wanted: str, *, insist: bool) -> str | None:
    """The score column. A file's only column is it under any name, unless the caller insists."""
    found = sheet.find(wanted)
    only = sheet.only_column()
    if found is None and only is not None and plain_name(only) not in ("label", "timestamp"):
        if plain_name(only) == "score":
            return only
        if not insist:
            sheet.notes.append(f"the only column, {shown(only)}, is read as the score")
            return only
    return found


def read_scores(
    where: str | Path, score: str | None, label: str | None, codes: LabelCodes
) -> Scores:
    """The named columns; by default `score`, and `label` if there is one."""
    score_name, label_name = score or "score", label or "label"
    sheet = open_sheet(where, [score_name])
    score_name = score_column(sheet, score_name, insist=score is not None) or score_name
    label_name = sheet.find(label_name) or label_name
    if score_name == label_name:
        raise InputError(f"the score and the label cannot both be column {shown(score_name)}")
    names = [n for n in (score_name, label_name) if n in sheet.columns or sheet.open_ended]
    hints: Hints = {label_name: cells.label_hint(codes), score_name: "number"}
    columns = sheet.read(names, hints) if score_name in names else {}
    if score_name not in columns:
        raise sheet.lacks(score_name, "--score")
    if label is not None and label_name not in columns:
        raise sheet.lacks(label, "--label")
    scores = cells.numbers(columns[score_name], required=True)
    if sheet.has_column("label_probability"):
        sheet.notes.append(
            "label_probability is not used here: the guarantee needs the labelled rows to be a "
            "uniform sample. `streamcp backtest` and the service do use it"
        )
    if label_name in columns:
        labels = cells.labels(columns[label_name], codes, "--negative or --positive")
        return Scores(scores, labels, sheet.notes)
    if sheet.only_column() is None:
        sheet.notes.append("there is no 'label' column, so every row counts; --label names one")
    return Scores(scores, None, sheet.notes)
