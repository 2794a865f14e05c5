"""Teaching the network."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from spaniel.api.dataset import own_objects
from spaniel.api.evaluate import answers
from spaniel.errors import BadFileError, MissingExtraError, SpanielError
from spaniel.formats.annotations import DataSet, Photo
from spaniel.formats.datasets import read_dataset
from spaniel.perception.network import Card, NetworkDetector
from spaniel.perception.onnx_models import SHIPPED, load_onnx
from spaniel.perception.scoring import Answered, average_precision

RENDERS = "renders"
_MOST_JUDGED = 200
_RATE = 0.003


def train(
    data: str | Path | DataSet,
    out: str | Path,
    minutes: float = 10.0,
    *,
    mission: str | Path | None = None,
    rename: Mapping[str, str] | None = None,
    start: str | Path | None = None,
    size: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Fine-tune the shipped network on labelled images, and write the best checkpoint to `out`.

    Returns `map50` and `map50_95` on the validation images. Ctrl-C ends training early and keeps the best.

    Args:
        data: a labelled data set; or the text "renders", to train a new network as the shipped one was.
        mission: with "renders", a mission file whose `objects` the shipped network is to learn as well.
        rename: new names for classes; those that share one are merged.
        start: an earlier result to go on from.
        size: the longer side to which images are shrunk; by default it suits the size of the objects.
        steps: train for this many steps, however long they take.
    """
    began, out = time.monotonic(), Path(out)
    _check(out, minutes, size, steps, seed)
    dataset = None
    if data != RENDERS or Path(RENDERS).exists():
        dataset = (data if isinstance(data, DataSet) else read_dataset(data)).renamed(rename or {})
    if dataset and mission:
        raise SpanielError('--mission goes with "renders", as in: spaniel train renders --mission FILE')
    kinds = own_objects(mission)
    start = Path(start) if start else SHIPPED if dataset else None
    if start and not isinstance(load_onnx(start), NetworkDetector):
        raise BadFileError(start, "was not made by `spaniel train`, so training cannot start from it")
    if not (find_spec("torch") and find_spec("onnx")):
        raise MissingExtraError("Training", "train")
    import torch

    from spaniel.training import loop, photos, rehearsal, renders
    from spaniel.training.learner import Learner, best_device
    from spaniel.training.network import Network
    from spaniel.training.weights import load_network

    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    if dataset is None:
        card, frames = renders.card_for(kinds), renders.unseen_frames(rng, kinds)
        pace = rehearsal.Pace.on(best_device())
        batches = rehearsal.rehearsed(seed, kinds, best_device(), pace)
        if start is None:
            network = loop.adapted(SHIPPED, card.classes, batches) if kinds else Network(len(card.classes))
        else:
            network, earlier = load_network(start)
            if earlier != card:
                raise BadFileError(
                    start, "was not trained on these renders, so training cannot go on from it"
                )
        learner, counts = Learner(network, _RATE if kinds else _RATE * pace.batch**0.33), {}

        def judge(model: Path) -> dict[str, Any]:
            detector = load_onnx(model)
            return average_precision(
                [Answered(truth, detector.detect(image)) for image, truth in frames], smallest=8
            )

    else:
        taught, judged = _split(dataset, rng)
        objects = [each for photo in taught for each in photo.objects]
        outlined = 2 * sum(each.outline is not None for each in objects) > len(objects)
        card = Card(labels=dataset.labels, size=size or photos.working_size(taught), masks=outlined)
        batches = photos.Photos(taught, card.labels, card.size, rng)
        learner = Learner(loop.adapted(start or SHIPPED, card.labels, batches), _RATE)
        counts = {"training_images": len(taught), "validation_images": len(judged)}

        def judge(model: Path) -> dict[str, Any]:
            return average_precision(list(answers(load_onnx(model), judged)))

    out.parent.mkdir(parents=True, exist_ok=True)
    budget = loop.Budget(60 * minutes - (time.monotonic() - began), steps)
    figures = loop.fit(learner, batches, card, judge, out, budget, progress)
    facts = {"model": str(out), "labels": list(card.labels), "size": card.size, "masks": card.masks}
    return {
        **figures,
        **facts,
        **counts,
        "device": learner.device.type,
        "seconds": round(time.monotonic() - began, 1),
    }


def _check(out: Path, minutes: float, size: int | None, steps: int | None, seed: int) -> None:
    if not 0 < minutes < math.inf:
        raise SpanielError(f"--minutes is {minutes}, but must be above 0.")
    for name, value, least in (("size", size, 32), ("steps", steps, 1), ("seed", seed, 0)):
        if value is not None and value < least:
            raise SpanielError(f"--{name} is {value}, but must be at least {least}.")
    if out.suffix.lower() != ".onnx":
        raise BadFileError(out, "the model's name must end in .onnx")
    if out.exists():
        raise BadFileError(out, "already exists and is never overwritten; choose a new name")


def _split(data: DataSet, rng: np.random.Generator) -> tuple[Sequence[Photo], Sequence[Photo]]:
    """The images to learn from, and those that pick the checkpoint. Test images are left alone."""
    taught, judged = data.part("train"), data.part("val")
    if not any(photo.objects for photo in taught):
        taught, judged = taught + judged, []
    if not any(photo.objects for photo in judged):
        labelled = [photo for photo in taught if photo.objects]
        if len(labelled) < 2:
            raise BadFileError(
                data.source, "training needs at least two labelled images outside the test split"
            )
        judged = [
            labelled[index] for index in rng.permutation(len(labelled))[: math.ceil(0.12 * len(labelled))]
        ]
        aside = set(judged)
        taught = [photo for photo in taught if photo not in aside]
    return taught, [judged[index] for index in rng.permutation(len(judged))[:_MOST_JUDGED]]
