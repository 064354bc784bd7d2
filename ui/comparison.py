"""One row of the Compare page: a method's maps for two classes, and the checks on them."""

import base64
import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

import viz

from . import explain, pixels, tasks
from .explain import Method

UNCHANGED = 0.6  # a rank correlation above this means that the map hardly noticed the random weights
DELETION, INSERTION, RANDOM = "#e0702a", "#2f8fd8", "#8f8ca6"


@dataclass(frozen=True)
class Checks:
    curves: list[viz.Faithfulness]  # for each class
    randomised: Tensor  # the first class's map, from the network with random upper layers
    similarity: float


def options(method: Method, net: viz.Network) -> dict[str, Any]:
    return dict(explain.window_for(net)) if method.function is viz.occlusion else {}


def maps(method: Method, net: viz.Network, x: Tensor, classes: Sequence[int], progress: viz.Progress) -> list[Tensor]:
    parts = ((k, tasks.part(progress, n, len(classes))) for n, k in enumerate(classes))
    return [explain.attribution(method.run(net, x, k, part, **options(method, net))) for k, part in parts]


def curves(
    net: viz.Network, x: Tensor, classes: Sequence[int], found: Sequence[Tensor | None], progress: viz.Progress
) -> list[viz.Faithfulness]:
    pairs = enumerate(zip(classes, found, strict=True))
    return [viz.faithfulness(net, x, k, map_, progress=tasks.part(progress, n, len(classes))) for n, (k, map_) in pairs]


def checks(
    method: Method, net: viz.Network, x: Tensor, classes: Sequence[int], found: list[Tensor], progress: viz.Progress
) -> Checks:
    faithfulness = curves(net, x, classes, found, tasks.part(progress, 0, 2))
    (forgotten,) = maps(method, _randomised(net), x, classes[:1], tasks.part(progress, 1, 2))
    return Checks(faithfulness, forgotten, viz.similarity(found[0], forgotten))


_randomised = lru_cache(1)(viz.randomised)


def overlays(method: Method, photo: Tensor, found: Sequence[Tensor]) -> tuple[list[Tensor], viz.Scale]:
    """The maps over the photo, on one scale."""
    heats = torch.stack([method.heat(values) for values in found])
    scale, size = method.scale(heats), (photo.shape[1], photo.shape[2])
    return [photo.lerp(viz.resize(scale.paint(heat), size, "bilinear"), method.opacity) for heat in heats], scale


def header_html(names: Sequence[str]) -> str:
    cells = "".join(f"<b class='wide'>{html.escape(name)}</b>" for name in names)
    return f"<div class='comparison'>{cells}<b>Top half random</b></div>"


def row_html(
    method: Method, photo: Tensor, found: list[Tensor], checked: Checks | None, random: list[viz.Faithfulness] | None
) -> str:
    pictures, scale = overlays(method, photo, found)
    bar = f"<i style='background:linear-gradient(90deg,{','.join(scale.colours)})'></i>"
    legend = (
        f"{scale.low:.3g} {bar} {scale.high:.3g} {method.unit}" if scale.high else "No signal: every value is zero."
    )
    cells = []
    for n, picture in enumerate(pictures):
        cells += [_image(picture, method.title), _curves(checked.curves[n], random[n]) if checked and random else "…"]
    if checked:
        picture = overlays(method, photo, [checked.randomised])[0][0]
        cells.append(f"{_image(picture, 'With random weights')}<small>{_describe_similarity(checked)}</small>")
    title = f"<div class='method'><b>{method.title}</b><small>{legend}</small></div>"
    return f"<div class='comparison'>{title}{''.join(f'<div>{cell}</div>' for cell in cells)}</div>"


def table(rows: dict[str, Checks], classes: Sequence[int], random: list[viz.Faithfulness]) -> bytes:
    lines = [
        (name, k, curve.deletion_area, curve.insertion_area, shown)
        for name, each, similarity in [*((n, c.curves, c.similarity) for n, c in rows.items()), ("random", random, "")]
        for k, curve, shown in zip(classes, each, [similarity, ""], strict=True)
    ]
    names = ["method", "class", "deletion_area", "insertion_area", "similarity_when_randomised"]
    return viz.as_csv(dict(zip(names, zip(*lines, strict=True), strict=True)))


def _describe_similarity(checked: Checks) -> str:
    if math.isnan(checked.curves[0].deletion_area):
        return "No result: the map is flat"
    if math.isnan(checked.similarity):
        return "No result: with random weights the map is flat"
    verdict = "fails: hardly changed" if checked.similarity > UNCHANGED else "passes: changed"
    return f"ρ = {checked.similarity:.2f}, {verdict}"


def _image(picture: Tensor, alt: str) -> str:
    return f"<img alt='{alt}' src='{pixels.data_url(viz.encode(picture, 'JPEG'))}'>"


def _curves(own: viz.Faithfulness, random: viz.Faithfulness) -> str:
    if math.isnan(own.deletion_area):
        return "<small>✗ The map is flat, so it ranks no pixels.</small>"
    parts = []
    for name, colour, curve, chance, area, chance_area, better in [
        ("Deletion", DELETION, own.deletion, random.deletion, own.deletion_area, random.deletion_area, -1),
        ("Insertion", INSERTION, own.insertion, random.insertion, own.insertion_area, random.insertion_area, 1),
    ]:
        top = max(float(curve.max()), float(chance.max()), 1e-30)
        chart = (
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 200 60' fill='none' stroke-width='1.6'>"
            f"<polygon points='0,60 {_points(curve / top)} 200,60' fill='{colour}' fill-opacity='.2'/>"
            f"<polyline points='{_points(chance / top)}' stroke='{RANDOM}' stroke-dasharray='4 3'/>"
            f"<polyline points='{_points(curve / top)}' stroke='{colour}'/></svg>"
        )
        mark = "✓" if better * (area - chance_area) > 0 else "✗"
        parts.append(
            f"<img class='curve' alt='{name} curve' title='Probability from 0 to {top:.2g}' "
            f"src='data:image/svg+xml;base64,{base64.b64encode(chart.encode()).decode()}'>"
            f"<small>{mark} {name} <b>{area:.2g}</b>, random {chance_area:.2g}</small>"
        )
    return "".join(parts)


def _points(curve: Tensor) -> str:
    return " ".join(f"{200 * n / (len(curve) - 1):.1f},{59 - 55 * y:.1f}" for n, y in enumerate(curve.tolist()))
