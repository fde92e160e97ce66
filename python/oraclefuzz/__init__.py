"""Loads OracleFuzz datasets, and lets a Python model judge runs."""

from .dataset import Dataset, Edge, Sequences, load
from .protocol import serve
from .run import Comparison, Run

__all__ = ["Comparison", "Dataset", "Edge", "Run", "Sequences", "load", "serve"]
