"""Training within a budget, with the best model so far always on disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from spaniel.perception.boxes import area
from spaniel.perception.crops import crops_of
from spaniel.perception.network import Card
from spaniel.training.learner import Learner
from spaniel.training.network import Network
from spaniel.training.targets import Example
from spaniel.training.weights import load_network, save_onnx

_CHECKS = (0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)
"""The shares of the budget at which the model is judged, besides the end."""

Examples = Callable[[], list[Example]]


@dataclass(frozen=True)
class Budget:
    """Seconds of the clock; or a number of steps, with which the same seed gives the same model."""

    seconds: float
    steps: int | None = None


def adapted(start: Path, labels: tuple[str, ...], examples: Examples) -> Network:
    """A trained network with new classes, each begun as the old class that responds to it most."""
    old, _ = load_network(start)
    old.eval().requires_grad_(False)
    response = torch.zeros(len(labels), old.look.classes.out_channels)
    for example in (each for _ in range(4) for each in examples()):
        if (seen := area(example.boxes) > 0).any():
            crops = torch.from_numpy(crops_of(example.image, example.boxes[seen])).permute(0, 3, 1, 2)
            chances = old.look(crops)[0].flatten(1).softmax(1)
            response.index_add_(0, torch.from_numpy(example.classes[seen]), chances)
    state, network = old.state_dict(), Network(len(labels))
    heads = {name: state[name][response.argmax(1)] for name in ("look.classes.weight", "look.classes.bias")}
    network.load_state_dict(state | heads)
    return network


def fit(
    learner: Learner,
    examples: Examples,
    card: Card,
    judge: Callable[[Path], dict[str, Any]],
    out: Path,
    budget: Budget,
    rng: np.random.Generator,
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
            learner.step(examples(), done, rng)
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
