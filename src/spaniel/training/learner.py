"""One step of learning."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spaniel.training.looks import look_losses, looks_at
from spaniel.training.network import Network
from spaniel.training.targets import Example, batch_of, glance_losses


def _orthogonal(matrix: Tensor) -> Tensor:
    """Roughly the nearest matrix whose singular values are all 1, by Newton-Schulz iteration.

    Kernels are far wider than tall, so the iteration runs on the small Gram matrix.
    """
    matrix = matrix / (matrix.norm() + 1e-7)
    gram = matrix @ matrix.T
    whole = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        whole, gram = factor @ whole, factor @ gram @ factor
    return whole @ matrix


class Learner:
    """Trains the kernels with Muon, which needs far fewer steps than Adam, and the rest with Adam.

    Attributes:
        average: the running mean of the network's recent states, which is the one to save.
    """

    def __init__(self, network: Network, rate: float) -> None:
        if torch.cuda.is_available():
            self.device, quick = torch.device("cuda"), torch.cuda.is_bf16_supported()
        elif torch.backends.mps.is_available():
            self.device, quick = torch.device("mps"), False
        else:  # Without the instructions for it, bfloat16 is many times slower than float32.
            self.device, quick = torch.device("cpu"), bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        self._precision = torch.bfloat16 if quick else torch.float32
        self.network = network.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average: Network = copy.deepcopy(self.network).eval()
        self.steps = 0
        self._rate = rate
        self._momenta = {
            kernel: torch.zeros_like(kernel)
            for kernel in network.parameters()
            if kernel.ndim == 4 and kernel.shape[2] > 1
        }
        others = [parameter for parameter in network.parameters() if parameter not in self._momenta]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self._states = [
            [value for value in each.state_dict().values() if value.is_floating_point()]
            for each in (self.average, self.network)
        ]

    def step(self, examples: Sequence[Example], progress: float, rng: np.random.Generator) -> list[float]:
        """Learn from one batch, `progress` (0..1) of the way through training. Returns the losses."""
        self.steps += 1
        rate = self._rate * min(self.steps / 50, 1, max((1 - progress) / 0.75, 0.01))
        batch = batch_of(examples, self.device)
        images = (batch.images.permute(0, 3, 1, 2) * (1 / 127.5)).sub_(1)
        glance = self._run(self.network.glance, images)
        looks = looks_at(examples, glance, rng)
        look = self._run(self.network.look, looks.crops)
        parts = torch.cat([glance_losses(glance, batch), look_losses(look, looks)])
        self.network.zero_grad()
        parts.sum().backward()
        halves = self.network.children()
        norms = [torch.nn.utils.clip_grad_norm_(half.parameters(), 5.0, foreach=True) for half in halves]
        if torch.stack(norms).isfinite().all():
            self._update(rate)
        return parts.tolist()

    def _run(self, half: torch.nn.Module, inputs: Tensor) -> Sequence[Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._precision == torch.bfloat16):
            outputs: Sequence[Tensor] = half(inputs.to(self._precision))
        return outputs

    @torch.no_grad()
    def _update(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate / 3
        self._adam.step()
        for kernel, momentum in self._momenta.items():
            assert kernel.grad is not None
            direction = kernel.grad.lerp_(momentum.lerp_(kernel.grad, 0.08), 0.92).permute(0, 2, 3, 1)
            change = _orthogonal(direction.flatten(1)).view(direction.shape)
            kernel.mul_(1 - 0.015 * rate).sub_(change.permute(0, 3, 1, 2), alpha=rate)
        averaged, latest = self._states
        torch._foreach_lerp_(averaged, latest, max(10 / (self.steps + 10), 0.005))
