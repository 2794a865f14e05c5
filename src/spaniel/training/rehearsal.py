"""Batches in which each rendered picture comes back a few times, since rendering cannot keep up with learning."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from spaniel.sim.stages import Kinds
from spaniel.training.examples import Batch, stacked
from spaniel.training.renders import Renders

_KEPT_BATCHES = 40
_MOST_WORKERS = 14


@dataclass(frozen=True)
class Pace:
    batch: int
    """Pictures in a step."""
    fresh: int
    """Pictures rendered for each step."""
    workers: int
    """Processes that render them; with 0, this one does."""

    @classmethod
    def on(cls, device: torch.device) -> "Pace":
        """A GPU gets as large a batch as the cores can feed."""
        if device.type == "cpu":
            return cls(4, 2, 0)
        workers = min(max((os.process_cpu_count() or 1) - 2, 1), _MOST_WORKERS)
        return cls(4 * (workers + 2), (workers + 2) // 2, workers)


class _Fresh(IterableDataset[Batch]):
    def __init__(self, seed: int, kinds: Kinds, count: int) -> None:
        self._seed, self._kinds, self._count = seed, kinds, count

    def __iter__(self) -> Iterator[Batch]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        renders = Renders(np.random.default_rng([self._seed, 1 + worker.id if worker else 1]), self._kinds)
        while True:
            yield stacked([renders() for _ in range(self._count)])


def rehearsed(seed: int, kinds: Kinds, device: torch.device, pace: Pace) -> Iterator[Batch]:
    """Draw from the latest renders, mirrored or not, with swapped colours unless a user's object has its own."""
    rng, filled = np.random.default_rng(seed), 0
    size = _KEPT_BATCHES * pace.batch // pace.fresh * pace.fresh
    ahead = 4 if pace.workers else None
    loader = DataLoader(
        _Fresh(seed, kinds, pace.fresh), None, num_workers=pace.workers, prefetch_factor=ahead
    )
    for fresh in loader:
        if not filled:
            kept = Batch(*(part.new_empty(size, *part.shape[1:], device=device) for part in fresh))
        for store, part in zip(kept, fresh, strict=True):
            store[filled % size :][: pace.fresh] = part
        filled += pace.fresh
        chosen = torch.randint(min(filled, size), (pace.batch,), device=device)
        batch = Batch(*(store[chosen] for store in kept))
        if not kinds:
            batch = batch._replace(images=batch.images[..., torch.randperm(3, device=device)])
        yield batch.mirrored() if rng.random() < 0.5 else batch
