"""The network: a dense half that proposes boxes, and a small half that judges a crop of each."""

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


def _head(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, 1)
    with torch.no_grad():
        head.weight.mul_(0.1)
        head.get_parameter("bias").fill_(bias)
    return head


class Glance(nn.Module):
    """Maps RGB in -1..1 (B, 3, H, W), H and W multiples of 32, to two maps (B, C, H / 4, W / 4).

    Nearly all parameters sit at 1/16 and 1/32 of the resolution, where they cost little time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_Conv(3, 32, 6, 4), _Conv(32, 24, 1, relu=False))
        self.down8 = nn.Sequential(_Conv(24, 48, 3, 2), _Residual(48))
        self.down16 = nn.Sequential(_Conv(48, 64, 3, 2), _Residual(64))
        self.down32 = nn.Sequential(_Conv(64, 144, 3, 2), _Residual(144), _Residual(144))
        self.up16, self.up8, self.up4 = _Merge(144, 64, 64), _Merge(64, 48, 40), _Merge(40, 24, 24)
        self.presence, self.sides = _head(24, 1, -4.0), _head(24, 4, 1.5)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        at4 = self.down4(image)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        features = self.up4(self.up8(self.up16(self.down32(at16), at16), at8), at4)
        return self.presence(features), self.sides(features)


class Look(nn.Module):
    """Maps crops (N, 4, 32, 32) to classes (N, C, 1, 1), fit (N, 5, 1, 1) and shape (N, 16, 8, 8)."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_Conv(4, 32, 4, 2), _Conv(32, 32), _Conv(32, 64, 3, 2), _Conv(64, 64))
        self.down8 = nn.Sequential(_Conv(64, 96, 3, 2), _Residual(96))
        self.whole, self.up4 = _Conv(96, 160, 4, 4), _Merge(96, 64, 32)
        self.classes, self.fit, self.shape = _head(160, classes, 0.0), _head(160, 5, 0.0), _head(32, 16, 0.0)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        at4 = self.down4(crops)
        at8 = self.down8(at4)
        whole = self.whole(at8)
        return self.classes(whole), self.fit(whole), self.shape(self.up4(at8, at4))


class Network(nn.Module):
    """Both halves. `spaniel.perception.network` says what their outputs mean."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.glance, self.look = Glance(), Look(classes)

    def forward(self, image: Tensor, crops: Tensor) -> tuple[Tensor, ...]:
        return *self.glance(image), *self.look(crops)
