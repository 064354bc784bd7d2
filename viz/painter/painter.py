"""The network of Johnson, Alahi and Fei-Fei (2016), and its file.

As Ulyanov et al. (2016) and Odena et al. (2016) advise, it normalises each picture by itself and enlarges by resizing.
"""

import json
import os
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ..checks import check_amounts
from ..files import write_new, write_whole
from ..images.sizes import check_image
from ..notebook import displayed
from ..synthesis.starts import at_size

FORMAT = 1
GRAINS = (3, 8, 24)  # of the noise, in pixels
ABOUT = ("style_weight", "tv_weight", "steps")
EXAMPLE = Path(__file__).with_name("swirls.safetensors")
MAX_SIDE = 4096  # it normalises over the whole picture, which is therefore not tiled: about 8 GB here


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False, padding_mode="reflect")
    return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True))


class Painter(nn.Module):
    """`style` and the weights in `about` say what it was trained towards."""

    def __init__(self, width: int, blocks: int, style: Tensor, about: dict[str, Any]) -> None:
        super().__init__()
        self.width, self.style, self.about = width, style, about
        self.down = nn.ModuleList(
            [_layer(3 + len(GRAINS), width, 5), _layer(width, 2 * width, 3, 2), _layer(2 * width, 4 * width, 3, 2)]
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(4 * width, 4 * width), nn.ReLU(), _layer(4 * width, 4 * width)) for _ in range(blocks)
        )
        self.up = nn.ModuleList([_layer(4 * width, 2 * width), _layer(2 * width, width)])
        self.colours = nn.Conv2d(width, 3, 5, padding=2, padding_mode="reflect")

    def forward(self, images: Tensor, random: torch.Generator | None = None) -> Tensor:
        """Not yet held to [0, 1]. It also sees noise, without which a clear sky could get no strokes."""
        random, (height, width) = random or torch.Generator().manual_seed(0), images.shape[2:]
        noises = (torch.randn(len(images), 1, -(-height // n), -(-width // n), generator=random) for n in GRAINS)
        planes = [F.interpolate(noise.to(images.device), (height, width), mode="bilinear") for noise in noises]
        x, sizes = torch.cat([10 * images - 5, *planes], 1).contiguous(memory_format=torch.channels_last), []
        for layer in self.down:
            sizes.append(x.shape[2:])
            x = layer(x).relu()
        for block in self.blocks:
            x = x + block(x)
        for layer in self.up:
            x = layer(F.interpolate(x, sizes.pop())).relu()
        return 0.7 * images + 0.15 + self.colours(x).float()  # so that training starts on the photo, a little faded

    @displayed
    @torch.no_grad()
    def paint(self, image: Tensor, size: int | None = None, strength: float = 1) -> Tensor:
        """Strokes are as many pixels wide at any `size`, the longer side. A `strength` of 0 is the photo."""
        photo = at_size(image, size, limit=MAX_SIDE)
        if min(photo.shape[1:]) < 16:
            raise ValueError("The picture would be under 16 px on one side. Choose a larger size.")
        check_amounts({"strength": strength})
        painted = self(photo[None].to(self.colours.weight.device))[0].cpu().clamp(0, 1)
        return photo.lerp(painted, strength).clamp(0, 1)

    def to_bytes(self) -> bytes:
        """A safetensors file."""
        notes = {"format": FORMAT, "width": self.width, "blocks": len(self.blocks), "about": self.about}
        state = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        state["style"] = self.style.mul(255).round().byte().contiguous()
        return save(state, {"convlens-painter": json.dumps(notes)})

    def save(self, path: str | os.PathLike[str], replace: bool = False) -> Path:
        """Returns where it went: beside a file of that name, unless it may `replace` that."""
        if not replace:
            return write_new(Path(path), self.to_bytes())
        write_whole(Path(path), self.to_bytes())
        return Path(path)


def load_painter(path: str | os.PathLike[str] = EXAMPLE, device: torch.device | str = "cpu") -> Painter:
    """Without a path, the built-in one."""
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads((file.metadata() or {})["convlens-painter"])
            if notes["format"] > FORMAT:
                raise ValueError(f"{Path(path).name} was saved by a newer ConvLens. Upgrade to open it.")
            state = {name: file.get_tensor(name).to(torch.float32, copy=True) for name in file.keys()}  # noqa: SIM118
        style, about = check_image(state.pop("style") / 255), {name: notes["about"][name] for name in ABOUT}
        with torch.device("meta"):
            painter = Painter(notes["width"], min(notes["blocks"], 64), style, dict(check_amounts(about)))
        painter.load_state_dict(state, assign=True)
    except (OSError, SafetensorError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"{Path(path).name} cannot be read as a trained style. Check the path.") from error
    return painter.to(device)
