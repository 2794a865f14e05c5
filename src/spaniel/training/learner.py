"""One step of learning."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spaniel.training.examples import Batch
from spaniel.training.looks import look_losses, looks_at, proposed_boxes, true_boxes
from spaniel.training.network import Network
from spaniel.training.targets import glance_losses, targets_of


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _orthogonal(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Roughly the nearest matrices whose singular values are all 1, by Newton-Schulz iteration.

    Kernels are far wider than tall, so the iteration runs on their small Gram matrices, which are all of one size.
    """
    grams = torch.stack([matrix @ matrix.T for matrix in matrices])
    squares = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-20
    identity = torch.eye(grams.shape[1], device=grams.device)
    grams, whole = grams / squares, identity * squares.rsqrt()
    for _ in range(5):
        factor = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        whole, grams = factor @ whole, factor @ grams @ factor
    return [each @ matrix for each, matrix in zip(whole, matrices, strict=True)]


def _rows(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel, with a row for each output."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


class Learner:
    """Trains the kernels with Muon, which needs far fewer steps than Adam, and the rest with Adam.

    Attributes:
        average: the running mean of the network's recent states, which is the one to save.
    """

    def __init__(self, network: Network, rate: float) -> None:
        self.device = best_device()
        # Without the instructions for it, bfloat16 is many times slower than float32. A GPU keeps to float32,
        # since bfloat16 rounds away the few grey levels by which a faint object differs from the floor.
        self._halved = self.device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        self.network = network.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average: Network = copy.deepcopy(self.network).eval()
        self.steps = 0
        self._rate = rate
        self._kernels: dict[int, list[Tensor]] = defaultdict(list)
        """By their number of outputs."""
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size[0] > 1:
                self._kernels[len(layer.weight)].append(layer.weight)
        self._momenta = {
            each: torch.zeros_like(_rows(each)) for group in self._kernels.values() for each in group
        }
        others = [parameter for parameter in network.parameters() if parameter not in self._momenta]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self._states = [
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.average, self.network)
        ]

    def step(self, batch: Batch, progress: float) -> Tensor:
        """Learn from one batch, `progress` (0..1) of the way through training. Returns the losses."""
        self.steps += 1
        batch = batch.to(self.device)
        objects = true_boxes(batch)
        glance = self._run(self.network.glance, (batch.images.permute(0, 3, 1, 2) * (1 / 127.5)).sub_(1))
        looks = looks_at(batch, *map(torch.cat, zip(objects, proposed_boxes(batch, glance), strict=True)))
        look = self._run(self.network.look, looks.crops)
        parts = torch.cat([glance_losses(glance, targets_of(batch)), look_losses(look, looks)])
        self.network.zero_grad()
        parts.sum().backward()
        halves = self.network.children()
        norms = [torch.nn.utils.clip_grad_norm_(half.parameters(), 5.0, foreach=True) for half in halves]
        if torch.stack(norms).isfinite().all():
            self._update(self._rate * min(self.steps / 50, 1, max((1 - progress) / 0.75, 0.01)))
        return parts.detach()

    def _run(self, half: nn.Module, inputs: Tensor) -> Sequence[Tensor]:
        with torch.autocast("cpu", torch.bfloat16, enabled=self._halved):
            outputs: Sequence[Tensor] = half(inputs)
        return outputs

    @torch.no_grad()
    def _update(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate / 3
        self._adam.step()
        for kernels in self._kernels.values():
            slopes = [_rows(each.grad) for each in kernels if each.grad is not None]
            rows, momenta = [_rows(each) for each in kernels], [self._momenta[each] for each in kernels]
            torch._foreach_lerp_(momenta, slopes, 0.08)
            torch._foreach_lerp_(slopes, momenta, 0.92)
            torch._foreach_mul_(rows, 1 - 0.03 * rate)
            torch._foreach_sub_(rows, _orthogonal(slopes), alpha=rate)
        averaged, latest = self._states
        torch._foreach_lerp_(averaged, latest, max(10 / (self.steps + 10), 0.005))
