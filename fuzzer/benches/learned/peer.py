"""Sets the tool's classical models against scikit-learn's, on the matrices of two datasets.

Usage: peer.py TOOL TRAIN TEST [SEEDS]. It prints one JSON list. The figures of a forest are means
over SEEDS random seeds, 5 by default, and `gap_error` is the standard error of the gap in F1.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, pstdev
from typing import Any

import numpy as np
from scipy.io import mmread
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.svm import SVC

# Each model comes with whether it depends on the random seed.
MODELS: dict[str, tuple[Callable[[int], Any], bool]] = {
    # The default solver stops far from the optimum on raw counts.
    "lr": (lambda _: LogisticRegression(class_weight="balanced", solver="newton-cholesky"), False),
    "svc": (lambda _: SVC(class_weight="balanced"), False),
    "rf": (lambda seed: RandomForestClassifier(class_weight="balanced", random_state=seed), True),
}


def edges(dataset: Path) -> list[int]:
    return [json.loads(line)["edge"] for line in (dataset / "edges.jsonl").open()]


def matrix(dataset: Path, features: str, columns: list[int]) -> Any:
    """The dataset's matrix, with a column for each of these edges."""
    own = mmread(dataset / f"{features}.mtx", spmatrix=False).toarray()
    widened = np.zeros((len(own), len(columns)))
    widened[:, np.searchsorted(columns, edges(dataset))] = own
    return widened


def ours(tool: str, train: Path, test: Path, flags: list[str]) -> tuple[list[bool], float]:
    def call(*words: str | Path) -> Any:
        done = subprocess.run([tool, *words, "--json"], capture_output=True, check=True)
        return json.loads(done.stdout)

    with tempfile.NamedTemporaryFile() as model:
        trained = call("train", train, "--out", model.name, "--keep-cut-short", *flags)
        predictions = call("predict", model.name, test)["predictions"]
    return [it["label"] == "fail" for it in predictions], trained["train_seconds"]


def compare(
    tool: str, train: Path, test: Path, features: str, seeds: int
) -> list[dict[str, object]]:
    columns = sorted({*edges(train), *edges(test)})
    x, x_test = (matrix(side, features, columns) for side in (train, test))
    y, y_test = (np.load(side / "labels.npy") == 1 for side in (train, test))
    results: list[dict[str, object]] = []
    for name, (make, is_random) in MODELS.items():
        trials = []
        for seed in range(seeds if is_random else 1):
            start = time.perf_counter()
            model = make(seed).fit(x, y)
            seconds = time.perf_counter() - start
            flags = ["--model", name, "--features", features, "--seed", str(seed)]
            guesses, our_seconds = ours(tool, train, test, flags)
            scores = [f1_score(y_test, it) for it in (guesses, model.predict(x_test))]
            trials.append([*scores, our_seconds, seconds])
        keys = ["f1", "peer_f1", "seconds", "peer_seconds"]
        means = {key: mean(trial[at] for trial in trials) for at, key in enumerate(keys)}
        error = pstdev(trial[0] - trial[1] for trial in trials) / len(trials) ** 0.5
        results.append({"model": name, "features": features, "gap_error": error, **means})
    return results


if __name__ == "__main__":
    tool, train, test = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    seeds = int(sys.argv[4]) if len(sys.argv) > 4 else 5
    print(
        json.dumps(
            [it for name in ("bc1", "bc2") for it in compare(tool, train, test, name, seeds)]
        )
    )
