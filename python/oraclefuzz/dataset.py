"""Loads a dataset, and gives it the forms that pandas, scikit-learn and PyTorch take."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .run import Run

if TYPE_CHECKING:
    import pandas
    import scipy.sparse

FORMAT = "oraclefuzz-dataset"
FORMAT_VERSION = 1


class Edge(NamedTuple):
    """An edge's id in the dataset's build, and its place in the source."""

    edge: int
    file: str
    line: int
    function: str


class Sequences:
    """Traces of one length, each with its label, as PyTorch's `DataLoader` takes them.

    A trace is a list of tokens. The token of the edge `edges[n]` is `n + 2`. A longer
    trace keeps its start and its end.
    """

    PADDING = 0
    UNKNOWN = 1

    def __init__(self, runs: Sequence[Run], edges: Sequence[int], length: int) -> None:
        self.runs, self.length = runs, length
        self.token_count = len(edges) + 2
        self._tokens = {edge: token for token, edge in enumerate(edges, start=2)}

    def tokens(self, run: Run) -> NDArray[np.int64]:
        """Returns the tokens of any run of the same build."""
        edges, start = run.edges, self.length // 2
        if len(edges) > self.length:
            edges = edges[:start] + edges[start - self.length :]
        tokens = np.full(self.length, self.PADDING, dtype=np.int64)
        tokens[: len(edges)] = [self._tokens.get(it, self.UNKNOWN) for it in edges]
        return tokens

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, at: int) -> tuple[NDArray[np.int64], int]:
        return self.tokens(self.runs[at]), _number(self.runs[at].label)


@dataclass(frozen=True)
class Dataset:
    """A folder that `cargo oraclefuzz export` wrote."""

    manifest: dict[str, Any]
    runs: list[Run]
    edges: list[Edge]

    def labelled(self) -> "Dataset":
        """Leaves out what `train` does: unknown runs, and those that were cut short."""
        runs = [it for it in self.runs if it.label != "unknown" and not it.cut_short]
        return replace(self, runs=runs)

    def labels(self) -> NDArray[np.int64]:
        """Returns 1 for each failing run, 0 for a passing one, and -1 for any other."""
        return np.array([_number(it.label) for it in self.runs], dtype=np.int64)

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a row for each run, with a column `output.NAME` for each output."""
        import pandas

        def row(run: Run) -> dict[str, Any]:
            own = {key: it for key, it in vars(run).items() if key != "outputs"}
            return own | {f"output.{name}": it for name, it in run.outputs.items()}

        return pandas.DataFrame(map(row, self.runs))

    def matrix(
        self, kind: Literal["bc1", "bc2"] = "bc2", runs: Sequence[Run] | None = None
    ) -> "scipy.sparse.csr_matrix":
        """Returns whether (`bc1`) or how often (`bc2`) each run took each of `edges`.

        `runs` are by default the dataset's own, and must be of the same build.
        """
        import scipy.sparse

        if kind not in ("bc1", "bc2"):
            raise ValueError(f"there is no matrix {kind!r}; name bc1 or bc2")
        runs = self.runs if runs is None else runs
        column_of = {it.edge: column for column, it in enumerate(self.edges)}
        values, columns, starts = [], [], [0]
        for run in runs:
            counts = Counter(column_of[it] for it in run.edges if it in column_of)
            columns += list(counts)
            values += [count if kind == "bc2" else 1 for count in counts.values()]
            starts.append(len(columns))
        shape = (len(runs), len(self.edges))
        return scipy.sparse.csr_matrix((values, columns, starts), shape, dtype=float)

    def sequences(self, length: int = 256) -> Sequences:
        """Returns the traces for a model of sequences."""
        return Sequences(self.runs, [it.edge for it in self.edges], length)


def _number(label: str) -> int:
    return {"pass": 0, "fail": 1}.get(label, -1)


def load(folder: str | os.PathLike[str]) -> Dataset:
    """Reads a whole dataset into memory. Parquet needs pyarrow."""
    folder = Path(folder)
    if not (folder / "manifest.json").is_file():
        raise FileNotFoundError(f"{folder} is no dataset: it has no manifest.json")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    if manifest.get("format") != FORMAT:
        raise ValueError(f"{folder} is no dataset: its manifest has another format")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} has a later format; update this package")
    encoding = manifest.get("encoding", "jsonl")
    runs = [Run.of(row) for row in _table(folder, "traces", encoding)]
    edges = _table(folder, "edges", encoding)
    return Dataset(manifest, runs, [Edge(*map(it.get, Edge._fields)) for it in edges])


def _table(folder: Path, name: str, encoding: str) -> Iterator[Any]:
    """Yields the rows of a table, which a user may have saved in the other encoding."""
    paths = [folder / f"{name}.{it}" for it in (encoding, "jsonl", "parquet")]
    path = next(filter(Path.exists, paths), paths[0])
    if path.suffix == ".parquet":
        import pyarrow.parquet

        yield from pyarrow.parquet.read_table(path).to_pylist()
        return
    text = path.read_bytes()
    for number, line in enumerate(text.decode(json.detect_encoding(text)).split("\n")):
        try:
            yield from [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}, line {number + 1}: {error.msg}") from None
