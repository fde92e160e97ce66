"""A small Transformer that judges a run by its sequence of edges.

    cargo oraclefuzz evaluate data --model 'program:python3 transformer.py'
    cargo oraclefuzz predict 'program:python3 transformer.py data' other_data

With a dataset as its argument it trains on that, and otherwise on what `evaluate` sends.
"""

import sys

import oraclefuzz
import torch
from oraclefuzz import Run, Sequences
from torch import nn
from torch.utils.data import DataLoader, WeightedRandomSampler

LONGEST = 128
WIDTH = 32
STEPS = 400
BATCH = 32


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives the log odds that each trace of a batch fails."""

    def __init__(self, tokens: int, length: int) -> None:
        super().__init__()
        self.edges = nn.Embedding(tokens, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(length, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.0, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.verdict = nn.Linear(WIDTH, 1)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        padding = tokens == Sequences.PADDING
        # An empty trace needs one token to attend to.
        padding[:, 0] = False
        states = self.edges(tokens) + self.positions
        states = self.layers(states, src_key_padding_mask=padding)
        # One rare edge can decide, so the strongest sign counts and not the mean.
        strongest = states.masked_fill(padding.unsqueeze(2), -torch.inf).amax(1)
        odds: torch.Tensor = self.verdict(strongest).squeeze(1)
        return odds


class Model:
    """Holds the network, once it has been trained."""

    trained: tuple[Network, Sequences] | None = None

    def train(self, runs: list[Run]) -> None:
        edges = sorted({edge for run in runs for edge in run.edges})
        length = max(1, min(LONGEST, max(len(run.edges) for run in runs)))
        data = Sequences(runs, edges, length)
        # Both labels are drawn equally often, as in the built-in models.
        failing = sum(run.label == "fail" for run in runs)
        counts = {"fail": failing, "pass": len(runs) - failing}
        draws = WeightedRandomSampler([1 / counts[it.label] for it in runs], STEPS * BATCH)
        network = Network(data.token_count, length)
        optimiser = torch.optim.AdamW(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, STEPS)
        for tokens, labels in DataLoader(data, BATCH, sampler=draws):  # type: ignore[arg-type, var-annotated, unused-ignore]
            optimiser.zero_grad()
            nn.BCEWithLogitsLoss()(network(tokens), labels.float()).backward()
            optimiser.step()
            schedule.step()
        self.trained = network.eval(), data

    def judge(self, run: Run) -> float | None:
        if self.trained is None:
            return None
        network, data = self.trained
        with torch.no_grad():
            return float(network(torch.from_numpy(data.tokens(run)[None])).sigmoid())


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Model()
    if len(sys.argv) > 1:
        dataset = oraclefuzz.load(sys.argv[1])
        model.train(dataset.labelled().runs)
        oraclefuzz.serve(model.judge, build_id=dataset.manifest["build_id"])
    else:
        oraclefuzz.serve(model.judge, model.train)


if __name__ == "__main__":
    main()
