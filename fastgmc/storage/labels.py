"""Labels in a saved file. Text stays text, and any other object is tagged with its type."""

import uuid
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from fastgmc.core.labels import Labels, objects
from fastgmc.core.wrappers import WRAPPER_KINDS, Wrapper
from fastgmc.errors import InputError
from fastgmc.storage.archive import Document
from fastgmc.storage.checks import require

# For each tag: the type, and the ways to text and back. A datetime is also a date, so it is first.
_TEXT_FORMS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "uuid": (uuid.UUID, str, uuid.UUID),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, lambda time: time.isoformat(), datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "datetime64": (np.datetime64, str, np.datetime64),
}


def write_labels(labels: Labels) -> Document:
    values: Any = labels.values
    if values.dtype.kind not in "biufmM":
        values = {"objects": [_written(label) for label in values.tolist()]}
    return {"values": values, "names": _written(labels.names), "zone": labels.zone}


def read_labels(document: Document) -> Labels:
    values = document["values"]
    if isinstance(values, dict):
        values = objects([_read(label) for label in values["objects"]])
    return Labels(values, _read(document["names"]), document["zone"])


def write_wrapper(wrapper: Wrapper) -> Document:
    return {"kind": wrapper.kind, "name": _written(wrapper.name), "dims": _written(wrapper.dims)}


def read_wrapper(document: Document) -> Wrapper:
    require(document["kind"] in WRAPPER_KINDS)
    return Wrapper(document["kind"], _read(document["name"]), _read(document["dims"]))


def _written(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        return label.item()
    if label is None or isinstance(label, bool | int | float | str):
        return label
    if isinstance(label, tuple):
        return [_written(part) for part in label]
    for tag, (kind, write, _) in _TEXT_FORMS.items():
        if isinstance(label, kind):
            return {tag: write(label)}
    if type(label).__name__ == "Period":
        return {"period": [label.ordinal, label.freqstr]}
    if type(label).__name__ == "Interval":
        return {"interval": _written((label.left, label.right, label.closed))}
    raise InputError(
        f"Cannot save the label {label!r}, of type {type(label).__name__}. "
        "Use numbers, text, times, UUIDs or tuples of them."
    )


def _read(written: Any) -> Any:
    if isinstance(written, list):
        return tuple(map(_read, written))
    if not isinstance(written, dict):
        return written
    ((tag, content),) = written.items()
    if tag == "period":
        import pandas as pd

        return pd.Period(ordinal=content[0], freq=content[1])
    if tag == "interval":
        import pandas as pd

        *ends, closed = _read(content)
        return pd.Interval(*(pd.Timestamp(x) if isinstance(x, date) else x for x in ends), closed)
    return _TEXT_FORMS[tag][2](content)
