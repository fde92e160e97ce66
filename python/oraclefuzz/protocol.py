"""Lets a Python model judge runs for `predict`, `evaluate` and `run --model`."""

import contextlib
import json
import sys
from collections.abc import Callable
from typing import Any

from .run import Run

PROTOCOL = 1


def serve(
    judge: Callable[[Run], float | None],
    train: Callable[[list[Run]], object] | None = None,
    build_id: str | None = None,
) -> None:
    """Answers the tool's messages until they end.

    `judge` returns the probability that a run fails, or None if it does not know.
    `evaluate` first calls `train`, if there is one, with labelled runs. A model that
    relies on edge ids should name their `build_id`, and is then refused in any other
    build. What the functions print goes to stderr.
    """
    answers, lessons = sys.stdout, list[Run]()

    def answer(message: dict[str, Any]) -> dict[str, Any] | None:
        match message["type"]:
            case "hello" if build_id not in (None, message["build_id"]):
                return {"error": f"it knows only the edges of the build {build_id}"}
            case "hello":
                return {"protocol": PROTOCOL, "learns": train is not None}
            case "learn":
                lessons.append(Run.of(message["run"] | {"label": message["label"]}))
                return None
            case "train" if train is not None:
                train(lessons)
                return {}
            case "judge":
                verdict = judge(Run.of(message["run"]))
                probability = None if verdict is None else float(verdict)
                return {"id": message["run"]["id"], "probability": probability}
        return {"error": f"it does not know the message {message['type']!r}"}

    with contextlib.redirect_stdout(sys.stderr):
        for line in sys.stdin.buffer:
            if (reply := answer(json.loads(line))) is not None:
                print(json.dumps(reply), file=answers, flush=True)
