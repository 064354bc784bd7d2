"""Style transfer (Gatys, Ecker and Bethge 2016): the features of one picture, the Gram matrices of another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from ..checks import check_amounts, check_count
from ..images.sizes import check_image
from ..network import defaults
from ..network.network import Network
from . import large, terms, tiles
from .canvas import Fourier, Pixels
from .looks import LOOKS, Size
from .optimizers import LBFGS
from .plan import Plan
from .run import Run, Stage
from .starts import MAX_SIZE, at_size, room_for
from .subject import Subject

CANVAS = Fourier(decay=0.5)
FINE_LAYERS = 3
MAX_STYLE_SCALE = 4  # for a style above `MAX_SIZE` px. Measuring it takes time in proportion to its area.


def stylize(
    net: Network,
    content: Tensor,
    styles: Tensor | Sequence[Tensor],
    size: int = 512,
    content_weight: float = 1,
    style_weight: float = 5,
    tv_weight: float = 1,
    style_scale: float = 1,
    content_layer: str | None = None,
    style_layers: Sequence[str] | None = None,
    steps: int | None = None,
    seed: int = 0,
    look: Literal["classic", "painterly"] = "classic",
    shares: Sequence[float] | None = None,
    keep_colours: bool = False,
    mask: Tensor | None = None,
    start: Literal["photo", "noise"] | Tensor = "photo",
    limit_distance: bool = True,
) -> Run:
    """Paint `content` in the manner of `styles`, blended in `shares`. `size` is the result's longer side.

    Styles are scaled so that their longer side is `size * style_scale`. Where `mask` (h, w) is 1, the photo stays.
    A smaller result as `start` is enlarged, and keeps its composition. The weights, the scale, the layers and
    `share_1`, `share_2`, ... can be changed with `run.tune`.

    With `limit_distance`, a low `style_weight / content_weight` also bounds the RMS difference from the photo, so that
    the result moves gradually from the photo to the full painting.
    """
    styles = [styles] if isinstance(styles, Tensor) else list(styles)
    shares = [1] * len(styles) if shares is None else list(shares)
    if not styles or len(shares) != len(styles):
        raise ValueError("Give at least one style picture, and as many `shares` as styles.")
    if look not in LOOKS:
        raise ValueError(f"There is no look named {look!r}. Choose one of: {', '.join(LOOKS)}.")
    content_layer = content_layer or defaults.content_layer(net.layers)
    style_layers = defaults.style_layers(net.layers) if style_layers is None else style_layers
    manner, limit = LOOKS[look], large.limit(net, [content_layer, *style_layers])
    subject = Subject(at_size(content, size, "content", limit), keep_colours, mask, start, seed)
    styles = [subject.matched(check_image(style, "style").detach().cpu().float()) for style in styles]
    net, full, preview = manner.reader(net), subject.size, subject.preview

    @lru_cache(1)
    def features(size: Size, layer: str) -> Tensor:
        return terms.features_of(net, subject.seen(size), layer)

    @lru_cache(4 * len(styles))
    def measured(n: int, longer_side: int, layers: tuple[str, ...]) -> list[Tensor]:
        if preview is not None:  # a style that is enlarged much further has no detail left to give
            longer_side = min(longer_side, max(2 * max(styles[n].shape), large.DEEP_SIDE), limit)
        return terms.measured(net, styles[n], longer_side, layers, manner.measure)

    def get_shares(settings: Mapping[str, Any]) -> dict[str, float]:
        return {name: value for name, value in settings.items() if name.startswith("share_")}

    def depth(size: Size, content_layer: str, style_layers: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
        fine = preview is not None and max(size) > large.DEEP_SIDE
        return ([], tuple(style_layers[:FINE_LAYERS])) if fine else ([content_layer], tuple(style_layers))

    def recipe(size: Size, **settings: Any) -> Plan:
        kept, layers = depth(size, settings["content_layer"], settings["style_layers"])
        each = [measured(n, round(max(size) * settings["style_scale"]), layers) for n in range(len(styles))]
        blend = torch.tensor(list(get_shares(settings).values()) or [1], dtype=torch.float32)
        blend /= blend.sum()
        wanted = [torch.stack(values, -1) @ blend for values in zip(*each, strict=True)]
        objective = [
            *(terms.content(layer, features(size, layer)) for layer in kept),
            manner.term(layers, wanted, subject.counted(net, size, layers)),
            terms.total_variation(),
            *([] if preview is None else [terms.composition(preview, large.HOLD * settings["style_weight"])]),
        ]
        max_distance = None
        full_style_weight = manner.full_ratio * settings["content_weight"]
        if settings["limit_distance"] and settings["style_weight"] < full_style_weight:
            fraction = (settings["style_weight"] / full_style_weight) ** manner.distance_exponent
            max_distance = fraction * float(blend @ torch.tensor([*map(subject.estimate_distance, styles)]))
        tiled = tiles.wanted(net, [*kept, *layers], size, full)
        canvas = subject.canvas(CANVAS if kept else Pixels(), size, max_distance)
        optimizer = LBFGS(tiles.history(size) if tiled else 50)
        if max_distance is not None:  # A step far outside the bound is projected back, and gives a wrong curvature.
            optimizer = replace(optimizer, max_step=min(optimizer.max_step, max_distance / 2))
        return Plan(objective, canvas, optimizer, subject.views, tiled=tiled)

    def create_stages(settings: Mapping[str, Any]) -> list[Stage]:
        """Validate `settings`, and return the stages that their layers allow."""
        scale = settings["style_scale"]
        base_size = size if preview is None else max(preview.shape[1:])
        max_style_size = min(limit, max(MAX_SIZE, MAX_STYLE_SCALE * base_size))
        if not 0 < scale * base_size <= max_style_size:
            raise ValueError(
                f"`style_scale` is {scale}. Give one above 0 and at most {max_style_size / base_size:.3g}, "
                f"which scales the style to {max_style_size} px."
            )
        if (style_shares := check_amounts(get_shares(settings))) and not any(style_shares.values()):
            raise ValueError("Give at least one style a share above 0.")
        layer_groups = (settings["style_layers"], [settings["content_layer"]])
        min_size = max(room_for(net, full, layers, maps=True) for layers in layer_groups)
        if preview is None:
            schedule = manner.schedule(full, check_count(300 if steps is None else steps, "steps"), max(min_size, 48))
        else:
            schedule = large.schedule(net, preview, full, steps)
        stages = []
        for stage_size, step_count in schedule:
            kept, layers = depth(stage_size, settings["content_layer"], settings["style_layers"])
            stages.append(Stage(stage_size, step_count, layers=[*kept, *layers]))
        return stages

    settings = {
        "content_weight": content_weight,
        "style_weight": style_weight,
        "tv_weight": tv_weight,
        "style_scale": style_scale,
        "content_layer": content_layer,
        "style_layers": list(style_layers),
        "limit_distance": limit_distance,
        **{f"share_{n}": share for n, share in enumerate(shares, 1) if len(styles) > 1},
    }
    return Run(net, subject.start, recipe, settings, create_stages, seed)


def compute_style_ratio(look: str, distance_fraction: float) -> float:
    """Return the `style_weight / content_weight` that allows `distance_fraction` of the way to the full painting."""
    return float(LOOKS[look].full_ratio * distance_fraction ** (1 / LOOKS[look].distance_exponent))
