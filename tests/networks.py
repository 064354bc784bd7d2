"""Small networks with random weights, and the stock way of looking into one."""

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def randomised(module):
    random = torch.Generator().manual_seed(1)
    for name, value in module.state_dict().items():
        if value.ndim > 1:
            nn.init.kaiming_normal_(value, generator=random)
        elif name.endswith(("running_var", "weight")):
            value.uniform_(0.5, 1.5, generator=random)
        elif value.ndim == 1:
            value.normal_(0, 0.1, generator=random)
    return module.eval()


def small_vgg():
    layers, before = [], 3
    for width in (8, 12, 16, 16, 16):
        for _ in range(2):
            layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True)]
            before = width
        layers.append(nn.MaxPool2d(2))
    head = [nn.Flatten(), nn.Linear(16, 12), nn.ReLU(True), nn.Dropout(), nn.Linear(12, 12), nn.ReLU(True)]
    return randomised(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), *head, nn.Linear(12, 5)))


def small_resnet():
    """torchvision's blocks reuse one in-place ReLU and add in place."""
    shortcut = nn.Sequential(nn.Conv2d(8, 16, 1, 2, bias=False), nn.BatchNorm2d(16))
    stem = [nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 5)]
    return randomised(nn.Sequential(*stem, BasicBlock(8, 8), BasicBlock(8, 16, 2, shortcut), *head))


def hooked(module, x):
    """The output of each submodule's first call, copied before anything overwrites it; the module's own under ""."""
    seen = {}

    def keep(name):
        return lambda _module, _input, output: seen.update({name: seen.get(name, output.clone())})

    handles = [child.register_forward_hook(keep(name)) for name, child in module.named_modules()]
    with torch.no_grad():
        module(x)
    for handle in handles:
        handle.remove()
    return seen


def error(value, reference):
    return float((value.detach() - reference.detach()).norm() / reference.detach().norm())


class OnPixels(nn.Module):
    """A module with its normalisation in front, for Captum. A one-channel one gets luma and the mean statistics."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, x):
        if next(self.module.parameters()).shape[1] == 1:
            x = 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]
            return self.module((x - MEAN.mean()) / STD.mean())
        return self.module((x - MEAN) / STD)
