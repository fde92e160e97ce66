"""One run, as a dataset's row or a message of the protocol holds it."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    """Two values that the subject compared."""

    site: int
    bits: int
    left: int
    right: int
    constant: bool


@dataclass(frozen=True)
class Run:
    """The fields are those of a dataset's row. A run to judge has the label `unknown`."""

    id: str
    label: str
    input: bytes
    decoded: str | None
    edges: list[int]
    calls: list[int]
    truncated: bool
    outputs: dict[str, Any]
    operands: list[Comparison]
    failed: list[str]
    cause: str | None
    origin: str
    weight: float
    cut_short: bool

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Run":
        """Reads a row of either encoding."""
        raw, outputs = row["input"], row.get("outputs") or {}
        outputs = json.loads(outputs) if isinstance(outputs, str) else outputs
        exact = (row.get("exact_outputs") or {}).items()
        outputs = outputs | {name: json.loads(text) for name, text in exact if text}
        return cls(
            id=row.get("id") or "",
            label=row.get("label") or "unknown",
            input=base64.b64decode(raw) if isinstance(raw, str) else raw,
            decoded=row.get("decoded"),
            edges=row["edges"],
            calls=row.get("calls") or [],
            truncated=bool(row.get("truncated")),
            outputs={name: it for name, it in outputs.items() if it is not None},
            operands=_comparisons(row.get("operands") or {}),
            failed=row.get("failed") or [],
            cause=row.get("cause"),
            origin=row.get("origin") or "sample",
            weight=row.get("weight") or 0.0,
            cut_short=bool(row.get("cut_short")),
        )


def _comparisons(lists: Mapping[str, list[Any]]) -> list[Comparison]:
    def number(value: str | int) -> int:
        return int(value, 16) if isinstance(value, str) else value

    rows = zip(*(lists.get(name, []) for name in Comparison._fields), strict=True)
    return [
        Comparison(site, bits, number(left), number(right), constant)
        for site, bits, left, right, constant in rows
    ]
