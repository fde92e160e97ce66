"""Trains scikit-learn's random forest on a dataset's edge counts.

cargo oraclefuzz export TARGET --out data --format parquet --origin sample --failing-rate 2%
python forest.py data
"""

import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict


def main(dataset: Path) -> None:
    # A run that a panic cut short gives its label away by its length.
    wanted = [("label", "!=", "unknown"), ("cut_short", "==", False)]
    rows = pq.read_table(dataset / "traces.parquet", filters=wanted)
    counter = DictVectorizer(sparse=False)
    counts = counter.fit_transform(map(Counter, rows["edges"].to_pylist()))
    fails = [label == "fail" for label in rows["label"].to_pylist()]

    forest = RandomForestClassifier(class_weight="balanced", random_state=0)
    print(f"F1: {f1_score(fails, cross_val_predict(forest, counts, fails, cv=3)):.2f}")

    places = pq.read_table(dataset / "edges.parquet").to_pylist()
    heaviest = counter.feature_names_[forest.fit(counts, fails).feature_importances_.argmax()]
    place = next(place for place in places if place["edge"] == heaviest)
    print(f"Heaviest line: {place['file']}:{place['line']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
