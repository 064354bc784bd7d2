"""LeNet-5, trained in seconds on scikit-learn's digits: the network that needs no download."""

import contextlib
from collections import OrderedDict

import torch
import torch.nn.functional as F
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from .weights import appearing_whole

FORMAT = 1  # part of the file's name; raise it when the architecture or the training changes
MEAN, STD = 0.2, 0.3
TRAINING_DIGITS = 1500  # the other 297 are never trained on


class LeNet5(nn.Sequential):
    """LeCun et al. 1998, with ReLU and max pooling in place of tanh and subsampling."""

    def __init__(self) -> None:
        layers = OrderedDict[str, nn.Module](
            conv1=nn.Conv2d(1, 6, 5), relu1=nn.ReLU(), pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(6, 16, 5), relu2=nn.ReLU(), pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            fc3=nn.Linear(400, 120), relu3=nn.ReLU(),
            fc4=nn.Linear(120, 84), relu4=nn.ReLU(),
            fc5=nn.Linear(84, 10),
        )  # fmt: skip
        super().__init__(layers)
        self.pretrained_cfg = {
            "input_size": (1, 32, 32),
            "mean": (MEAN,),
            "std": (STD,),
            "crop_pct": 1.0,
            "label_names": [f"digit {n}" for n in range(10)],
        }


def load() -> nn.Module:
    path = user_cache_path("convlens") / f"lenet5-v{FORMAT}.safetensors"
    with torch.device("meta"):
        model = LeNet5()
    try:
        model.load_state_dict(load_file(path), assign=True)
    except (OSError, SafetensorError):
        _train(model.to_empty(device="cpu"))
        with contextlib.suppress(OSError), appearing_whole(path) as file:  # else it trains again next time
            file.write(save(model.state_dict()))
    return model.eval()


def digits() -> tuple[Tensor, Tensor]:
    """All 1,797 digits as (N, 1, 32, 32) in [0, 1], white on black, and their labels."""
    from sklearn.datasets import load_digits  # takes seconds, and a cached network does without it

    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32)[:, None] / 16
    return F.interpolate(images, size=32, mode="bilinear"), torch.tensor(data.target)


@torch.inference_mode(False)
@torch.enable_grad()
def _train(model: nn.Module, steps: int = 500, batch: int = 48) -> None:
    random = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.kaiming_uniform_(parameter, generator=random)
        else:
            nn.init.zeros_(parameter)
    images, labels = digits()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps)
    for _ in range(steps):
        chosen = torch.randint(TRAINING_DIGITS, (batch,), generator=random)
        # Small random warps, since people draw digits smaller and more slanted than these.
        warp = torch.eye(2, 3) * 1.1 + 0.1 * torch.randn(batch, 2, 3, generator=random)
        x = F.grid_sample(images[chosen], F.affine_grid(warp, [batch, 1, 32, 32], False), align_corners=False)
        optimizer.zero_grad()
        F.cross_entropy(model((x - MEAN) / STD), labels[chosen]).backward()
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()
