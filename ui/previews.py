"""The home page's cards: a glimpse of each technique on the user's own picture."""

import streamlit as st
import torch
import torch.nn.functional as F
from torch import Tensor

import viz

from . import explain, explore, look, pictures
from .pixels import cover, data_url
from .sidebar import Scene

HEIGHT, WIDTH = 280, 560
ALIKE = [["cat", "coffee", "flower", "autumn_dabs"], ["motorcycle", "temple", "rocket", "swirls"]]


@st.cache_resource(max_entries=16, ttl=3600, show_spinner=False, hash_funcs={Scene: lambda scene: scene.key})
def cards(scene: Scene) -> dict[str, str]:
    """A picture's address for each page. Where the real thing takes long, it is an illustration or an example."""
    net, x, activations = scene.model.net, scene.x, explore.activations(scene)
    best: viz.Target = int(activations["output"].argmax())
    if not net.labels:  # The cards then illustrate the strongest channel of the last stage.
        last_stage = net.layers[viz.stage_layers(net.layers)[-1]].name
        best = viz.Unit(last_stage, int(activations[last_stage].mean((1, 2)).argmax()))
    firsts = [explore.filters(scene.model, layer.name) for layer in explore.convolutions(net)[:1]]
    maps = activations[viz.map_layers(net.layers)[0].name]

    photo, cam = scene.enlarged, viz.grad_cam(net, x, best)
    guided = (viz.guided_backprop if viz.has_relus(net) else viz.saliency)(net, x, best)
    cells = F.interpolate(F.adaptive_avg_pool2d(cam[None, None], 14), photo.shape[1:])[0]
    heat = explain.backdrop(scene).lerp(viz.resize(viz.Scale.of(cam).paint(cam), (photo.shape[1], photo.shape[2])), 0.6)
    strokes = viz.about_grey(guided, viz.Scale.of(guided, 0.995).high)
    wide = _wide(photo)
    covered = wide.clone()
    covered[:, 60:180, 120:240] = 0.5
    grain = F.interpolate(torch.rand(1, 3, 70, 140, generator=torch.Generator().manual_seed(0)), (HEIGHT, WIDTH))[0]
    matrix = (0.8 * grain[0, ::4, ::4][:7, :14] ** 6).maximum(torch.eye(7, 14).roll(3, 1))

    images = {
        "filters": next(
            (_tiles(explore.kernel_pictures(f.faces, True)[0], f.weights.flatten(1).norm(dim=1), 8) for f in firsts),
            wide,
        ),
        "architecture": _bars(net),
        "own": _fade(wide, F.interpolate(F.adaptive_avg_pool2d(wide, (14, 28))[None], (HEIGHT, WIDTH))[0]),
        "pair": torch.cat([cover(image, HEIGHT, HEIGHT) for image in (heat, heat.flip(0))], 2),
        "attention": _wide(photo * (0.15 + 0.85 * cells / cells.max().clamp(min=1e-30))),
        "activations": _tiles(explore.channel_pictures(maps, True)[0], maps.flatten(1).std(1), 4),
        "occlusion": covered,
        "saliency": _wide(heat),
        "guided": _wide(strokes),
        "compare": torch.cat([cover(image, HEIGHT, HEIGHT) for image in (heat, strokes)], 2),
        "fooling": _fade(wide, wide.lerp(grain, 0.6)),
        "features": torch.cat(
            [torch.cat([_crops(pictures.sample(name).image, 2, 2, 70) for name in row], 2) for row in ALIKE], 1
        ),
        "neighbours": _crops(photo, 2, 4, 140, 0.7),
        "channel": _crops(photo, 4, 8, 70, 0.15),
        "mistakes": F.interpolate(viz.Scale(0, 1, "cool").paint(matrix)[None], (HEIGHT, WIDTH))[0],
        "fast": viz.load_painter().paint(_wide(scene.picture.image), WIDTH * 2 // 3),
        "style": _fade(_wide(scene.picture.image), _wide(pictures.sample("swirls").image)),
    }
    examples = {file.stem: data_url(file.read_bytes()) for file in (look.WEB / "cards").glob("*.jpg")}
    return examples | {page: data_url(viz.encode(image, "JPEG")) for page, image in images.items()}


def _wide(image: Tensor) -> Tensor:
    return cover(image, HEIGHT, WIDTH)


def _bars(net: viz.Network) -> Tensor:
    """A slab for each layer with weights, as tall as its map."""
    sides = torch.tensor(
        [[layer.shape[-1] * layer.is_map + 1.0 for layer in net.layers.values() if layer.multiply_adds]]
    )
    heights = F.interpolate((sides / sides.max())[None] ** 0.45, 28)[0, 0].repeat_interleave(WIDTH // 28)
    inside = ((torch.arange(HEIGHT)[:, None] - HEIGHT / 2).abs() < 0.42 * HEIGHT * heights) & (
        torch.arange(WIDTH) % 20 > 7
    )
    return torch.where(inside, viz.Scale(0, 1).paint(torch.linspace(0.3, 0.9, WIDTH)[None]), 0.08)


def _crops(image: Tensor, rows: int, columns: int, side: int, share: float = 0.5) -> Tensor:
    whole = round(side / share)
    corners = torch.randint(whole - side, (rows * columns, 2), generator=torch.Generator().manual_seed(0))
    image = cover(image, whole, whole)
    return viz.sheet(torch.stack([image[:, y : y + side, x : x + side] for y, x in corners]), columns, gap=2)


def _fade(left: Tensor, right: Tensor) -> Tensor:
    slanted = (torch.arange(WIDTH) + torch.arange(HEIGHT)[:, None] / 3) / WIDTH
    return left.lerp(right, ((slanted - 0.47) / 0.28).clamp(0, 1))


def _tiles(tiles: Tensor, strength: Tensor, columns: int) -> Tensor:
    """The strongest, in twice as many columns as rows."""
    columns = min(columns, 2 * int((len(tiles) / 2) ** 0.5))
    chosen = tiles[explore.ranked(strength, len(tiles))[: columns**2 // 2]]
    return viz.sheet(F.interpolate(chosen, WIDTH // columns), columns, gap=4)
