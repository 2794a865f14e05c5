"""Training within a budget, with the best model so far always on disk."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from spaniel.perception.network import Card
from spaniel.training.examples import Batch
from spaniel.training.learner import Learner
from spaniel.training.looks import looks_at, true_boxes
from spaniel.training.network import Network
from spaniel.training.weights import load_network, save_onnx

_CHECKS = (0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)
"""The shares of the budget at which the model is judged, besides the end."""


@dataclass(frozen=True)
class Budget:
    """Seconds of the clock; or a number of steps, with which the same seed gives the same model."""

    seconds: float
    steps: int | None = None


def adapted(start: Path, labels: tuple[str, ...], batches: Iterator[Batch]) -> Network:
    """A trained network with new classes, each begun as the old class that responds to it most."""
    network, _ = load_network(start)
    head = network.eval().look.classes
    response = torch.zeros(len(labels), len(head.weight))
    for batch in (each.to(response.device) for each in islice(batches, 4)):
        looks = looks_at(batch, *true_boxes(batch))
        chances = network.look(looks.crops)[0].detach().flatten(1).softmax(1)
        response.index_add_(0, looks.classes, chances * looks.matched[:, None])
    for parameter in head.parameters():
        parameter.data = parameter.data[response.argmax(1)]
    return network


def fit(
    learner: Learner,
    batches: Iterator[Batch],
    card: Card,
    judge: Callable[[Path], dict[str, Any]],
    out: Path,
    budget: Budget,
    progress: Callable[[float, float], None],
) -> dict[str, Any]:
    """Train until the budget is spent or Ctrl-C is pressed. Returns the figures of the model kept at `out`.

    Args:
        judge: gives `map50` and `map50_95` for a model file.
    """
    start, best, judging = time.monotonic(), dict[str, Any](), 0.0
    checks, interrupted = list(_CHECKS), False

    def check() -> float:
        nonlocal best
        began = time.monotonic()
        with TemporaryDirectory(dir=out.parent, prefix=".spaniel-") as folder:
            candidate = Path(folder, out.name)
            save_onnx(learner.average, card, candidate)
            figures = judge(candidate)
            if not best or figures["map50"] + figures["map50_95"] >= best["map50"] + best["map50_95"]:
                candidate.replace(out)
                best = {**figures, "best_step": learner.steps}
        return time.monotonic() - began

    def share() -> float:
        if budget.steps:
            return learner.steps / budget.steps
        return (time.monotonic() - start + judging) / max(budget.seconds, 1e-3)

    try:
        while (done := share()) < 1 or learner.steps == 0:
            learner.step(next(batches), done)
            progress(100 * min(done, 1), 100)
            if checks and checks[0] <= done < 1:
                judging = check()
                # Judging gets no more than a tenth of the time.
                soonest = share() + (0 if budget.steps else 9 * judging / budget.seconds)
                checks = [later for later in checks if later > soonest]
    except KeyboardInterrupt:
        interrupted = True
    try:
        check()
    except KeyboardInterrupt:
        if not best:
            raise
        interrupted = True
    return {**best, "steps": learner.steps, "interrupted": interrupted}
