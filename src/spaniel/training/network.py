"""The network: a residual backbone, a top-down path and one dense head at a quarter of the resolution."""

import torch
from torch import Tensor, nn


class _Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, side: int = 3, stride: int = 1, relu: bool = True) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False),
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

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow = _Conv(coarse, fine, 1, relu=False)
        self.double = nn.Upsample(scale_factor=2.0)
        self.mix = _Conv(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        result: Tensor = self.mix(self.double(self.narrow(coarse)) + fine)
        return result


class Network(nn.Module):
    """Maps RGB in -1..1 (B, 3, H, W), H and W multiples of 32, to three maps (B, C, H / 4, W / 4).

    Nearly all parameters sit at 1/16 and 1/32 of the resolution, where they cost little time.
    `spaniel.perception.network` says what the maps mean.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_Conv(3, 16, 4, 2), _Conv(16, 32, 3, 2))
        self.down8 = nn.Sequential(_Conv(32, 48, 3, 2), _Residual(48))
        self.down16 = nn.Sequential(_Conv(48, 96, 3, 2), _Residual(96))
        self.down32 = nn.Sequential(_Conv(96, 160, 3, 2), _Residual(160), _Residual(160))
        self.up16, self.up8, self.up4 = _Merge(160, 96), _Merge(96, 48), _Merge(48, 32)
        self.for_boxes = _Conv(32, 32, 1)
        self.scores, self.sides, self.interior = (nn.Conv2d(32, count, 1) for count in (classes, 4, 16))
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
