"""The network: a residual backbone, a top-down path and one dense head at a quarter of the resolution."""

import torch
from torch import Tensor, nn


class _Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, side: int = 3, stride: int = 1, relu: bool = True) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, side, stride, (side - stride + 1) // 2, bias=False),
            nn.BatchNorm2d(outputs, momentum=0.03),
            *([nn.ReLU(inplace=True)] if relu else []),
        )


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(_Conv(channels, channels), _Conv(channels, channels, relu=False))
        self.relu = nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.relu(self.branch(features) + features)
        return result


class _Merge(nn.Module):
    """Adds coarse features to finer ones, and mixes them."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _Conv(coarse, fine, 1, relu=False)
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.mix = _Conv(fine, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        result: Tensor = self.mix(self.enlarge(self.narrow(coarse)) + fine)
        return result


class Network(nn.Module):
    """Maps RGB in -1..1 (B, 3, H, W), H and W multiples of 32, to three maps (B, C, H / 4, W / 4).

    Nearly all parameters sit at 1/16 and 1/32 of the resolution, where they cost little time.
    `spaniel.perception.network` says what the maps mean.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_Conv(3, 32, 6, 4), _Conv(32, 24, 1, relu=False))
        self.down8 = nn.Sequential(_Conv(24, 48, 3, 2), _Residual(48))
        self.down16 = nn.Sequential(_Conv(48, 64, 3, 2), _Residual(64))
        self.down32 = nn.Sequential(_Conv(64, 144, 3, 2), _Residual(144), _Residual(144))
        self.up16, self.up8, self.up4 = _Merge(144, 64, 64), _Merge(64, 48, 40), _Merge(40, 24, 24)
        self.for_boxes = _Conv(24, 32, 1)
        self.scores, self.sides, self.interior = (
            nn.Conv2d(32, classes, 1),
            nn.Conv2d(32, 4, 1),
            nn.Conv2d(24, 16, 1),
        )
        with torch.no_grad():
            for head, bias in ((self.scores, -4.0), (self.sides, 1.5), (self.interior, -2.0)):
                head.weight.mul_(0.1)
                head.get_parameter("bias").fill_(bias)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.down4(image)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        features = self.up4(self.up8(self.up16(self.down32(at16), at16), at8), at4)
        deeper = self.for_boxes(features)
        return self.scores(deeper), self.sides(deeper), self.interior(features)
