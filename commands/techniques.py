"""One function for each sub-command. It gives an image's values, a file's bytes, or lines to print."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .context import Context, bar
from .libraries import viz
from .messages import escape_unprintable


@dataclass(frozen=True)
class Result:
    page: str  # of the app, which its recipe leads to
    values: Tensor
    over: Tensor | None = None  # the picture under a map
    settings: dict[str, Any] = field(default_factory=dict)  # for the page, besides the options
    picture: Tensor | None = None  # if `viz.as_picture` would not do
    # Takes the encoded file and its format, which is empty for `.npy`. Returns why the file fails its purpose.
    find_failure: Callable[[bytes, str], str | None] | None = None


def predict(c: Context) -> list[str]:
    c.net.require_classes()
    shares = c.net.probabilities(c.net.logits(c.x[None])[0])
    return [
        f"{shares[k]:.4f}\t{k}\t{c.net.labels[k]}" for k in shares.argsort(descending=True)[: c.options.top].tolist()
    ]


def layers(c: Context) -> bytes:
    return viz.as_csv(viz.layer_table(c.net))


def filters(c: Context) -> Result:
    layer = c.options.layer or next((name for name, one in c.net.layers.items() if one.kind == "convolution"), "")
    weights = viz.filters(c.net, layer)
    faces = viz.filter_faces(weights, in_colour=weights.shape[1] == 3)
    return Result("filters", weights, settings={"layer": layer}, picture=viz.as_sheet(faces))


def activations(c: Context) -> Result:
    layer = c.options.layer or viz.content_layer(c.net.layers)
    values = c.net.activations(c.x[None], [layer])[layer][0]
    maps = values if c.net.layers[layer].is_map else values.reshape(-1, 1, 1)
    return Result("activations", values, settings={"layer": layer}, picture=viz.as_sheet(maps))


def saliency(c: Context) -> Result:
    (target, settings), method = c.target(), c.options.method
    with bar(method) as show:
        values = _maps(c, show)[method](c.net, c.x, target)
    heat = values.sum(0) if method == "integrated" else viz.importance(values)
    return Result("saliency", values, settings=settings, picture=viz.as_picture(heat, c.x))


def guided(c: Context) -> Result:
    target, settings = c.target()
    values = getattr(viz, c.options.method)(c.net, c.x, target)
    return Result("guided", values, settings=settings, picture=viz.about_grey(values, viz.Scale.of(values, 0.997).high))


def occlusion(c: Context) -> Result:
    (target, settings), o = c.target(), c.options
    with bar("Covering") as show:
        return Result(
            "occlusion", viz.occlusion(c.net, c.x, target, o.window, o.stride, o.fill, progress=show), c.x, settings
        )


def attention(c: Context) -> Result:
    return Result("attention", viz.attention_rollout(c.net, c.x), c.x)


def compare(c: Context) -> bytes:
    target, rows = c.target()[0], []
    methods = {**_maps(c, None), "random": lambda *_: None}
    with bar("Comparing") as show:
        for name, method in methods.items():
            curves = viz.faithfulness(c.net, c.x, target, method(c.net, c.x, target), seed=c.options.seed)
            areas = (curves.deletion_area, curves.insertion_area)  # NaN for a flat map, which ranks nothing
            rows.append((name, *("" if math.isnan(area) else area for area in areas)))
            show(len(rows) / len(methods), None)
    return viz.as_csv(dict(zip(("method", "deletion_area", "insertion_area"), zip(*rows, strict=True), strict=True)))


def fool(c: Context) -> Result:
    options = c.options
    target = c.a_class(options.into)
    image = _finished(viz.fool(c.net, c.x, target, options.budget / 255, options.steps, options.seed))

    def find_failure(data: bytes, image_format: str) -> str | None:
        x = c.net.prepare(viz.decode(data)) if image_format else image
        probabilities = c.net.probabilities(c.net.logits(x[None])[0])
        prediction = int(probabilities.argmax())
        if prediction == target and (c.net.head != "sigmoid" or probabilities[target] > 0.5):
            return None
        advice = "Save it as PNG, since JPEG alters pixels, or raise" if image_format == "JPEG" else "Raise"
        return (
            f"The saved image does not fool the network: {c.net.labels[target]} has {probabilities[target]:.1%}, and "
            f"the top class is {c.net.labels[prediction]}. {advice} --budget or --steps."
        )

    return Result("fooling", image, settings={"into": target}, find_failure=find_failure)


def maximize(c: Context) -> Result:
    (target, settings), o = c.target(), c.options
    image = _finished(viz.maximize(c.net, target, o.size, steps=o.steps, seed=o.seed))
    return Result("maximise", image, settings=settings | {"ideal_size": image.shape[2]})


def dream(c: Context) -> Result:
    o = c.options
    run = partial(viz.dream, c.net, layer=o.layer, strength=o.strength, octaves=o.octaves, seed=o.seed)
    return Result("dream", _at_print_size(c, run))


def invert(c: Context) -> Result:
    layer = c.options.layer or viz.content_layer(c.net.layers)
    image = _finished(viz.invert(c.net, c.x, layer, steps=c.options.steps, seed=c.options.seed))
    return Result("inversion", image, settings={"invert": "one layer", "layer": layer})


def texture(c: Context) -> Result:
    o = c.options
    sample = c.load_source(role="sample")
    run = viz.texture(c.net, sample, (o.height, o.width), tile=o.tile, scale=o.scale, steps=o.steps, seed=o.seed)
    return Result("texture", _finished(run))


def stylize(c: Context) -> Result:
    o = c.options
    styles = [c.load_image(name, f"style_{n}" if n > 1 else "style") for n, name in enumerate(o.style, 1)]
    given = {
        name: getattr(o, name)
        for name in ("style_weight", "tv_weight", "style_scale", "look", "keep_colours", "start", "seed")
    }
    given["limit_distance"] = not o.unlimited_distance
    if o.mask:
        given["mask"], c.inputs["mask"] = viz.load_mask(o.mask), viz.digest_of(Path(o.mask).expanduser().read_bytes())
    image = _at_print_size(c, partial(viz.stylize, c.net, styles=styles, **given))
    return Result("style", image, settings={"styles": len(styles), "limit_distance": given["limit_distance"]})


def train_style(c: Context) -> bytes:
    o = c.options
    if len(o.style) > 1:
        raise ValueError("A fast style learns one image. Give --style once.")
    resume = viz.load_painter(o.resume) if o.resume else None
    style = c.load_image(o.style[0], "style")
    run = viz.train_style(c.net, style, c.source, o.preset, o.style_weight, resume=resume, steps=o.steps, seed=o.seed)
    try:
        with bar("Training") as show:
            for frame in run:
                show(frame.step / run.steps, None)
        run.images.load_remaining()  # so that a short run reports the same files as a long one
    except KeyboardInterrupt:
        path = run.painter.save(c.out or "")
        force = " --force" if path == c.out or o.force else ""
        print(escape_unprintable(f"Stopped at step {run.step}. Continue with --resume {shlex.quote(str(path))}{force}"))
        raise
    finally:
        for path, reason in sorted(run.images.skipped.items()):
            c.report.add_skipped(path, reason)
    return run.painter.to_bytes()


def paint(c: Context) -> Result:
    painter = viz.load_painter(c.options.painter, c.device) if c.options.painter else viz.load_painter(device=c.device)
    image = painter.paint(c.load_source(c.options.size), c.options.size, c.options.strength)
    return Result("fast", image, settings={"painter": Path(c.options.painter).stem} if c.options.painter else {})


def embed(c: Context) -> bytes:
    layer = c.options.layer or viz.feature_layer(c.net.layers)
    gallery = c.gallery([layer])
    _report_unmatched_rows(c, gallery)
    with bar("Laying out") as show:
        points = viz.embed(gallery.features_at(layer), c.options.method, seed=c.options.seed, progress=show)
    return viz.as_csv(viz.gallery_table(gallery, range(len(gallery)), x=points[:, 0], y=points[:, 1]))


def neighbours(c: Context) -> bytes:
    o = c.options
    query = c.decode_image(o.to, "query", None)
    gallery = c.gallery([o.layer] if o.layer not in (None, "input") else [])
    _report_unmatched_rows(c, gallery)
    if gallery.window is not None:
        query = c.decode_image(o.to, "query", None, gallery.window)
    x = c.net.prepare(query)
    nearest, distances = gallery.neighbours(x, o.layer, o.top)
    return viz.as_csv(viz.gallery_table(gallery, nearest.tolist(), distance=distances))


def patches(c: Context) -> Result:
    layer, channel = c.options.layer or viz.content_layer(c.net.layers), c.options.channel or 0
    found = torch.stack([patch.image for patch in viz.top_patches(c.gallery([layer]), layer, channel)])
    return Result("channel", found, settings={"layer": layer, "channel": channel})


def mistakes(c: Context) -> bytes:
    c.net.require_classes()
    gallery = c.gallery()
    accuracy = gallery.accuracy
    for name, reason in gallery.unmatched.items():
        c.report.add_unmatched(name, reason)
    print(f"{accuracy:.2%} right of {int(gallery.scored.sum()):,}")
    return viz.as_csv(viz.gallery_table(gallery, gallery.mistakes().tolist()))


def _report_unmatched_rows(c: Context, gallery: viz.Gallery) -> None:
    """Report table rows that name no image. Without classes, an image needs no label, and a label no class."""
    for name, reason in gallery.unmatched_rows.items():
        c.report.add_unmatched(name, reason)


def _maps(c: Context, progress: viz.Progress | None) -> dict[str, Any]:
    return {
        "grad_cam": viz.grad_cam,
        "gradient": viz.saliency,
        "smoothgrad": partial(viz.smoothgrad, seed=c.options.seed, progress=progress),
        "integrated": lambda *given: viz.integrated_gradients(*given, progress=progress).attribution,  # type: ignore[misc]
    }


def _finished(run: viz.Run | viz.Strip) -> Tensor:
    assert isinstance(run, viz.Run)
    with bar("Painting") as show:
        return viz.render(run, progress=show)


def _at_print_size(c: Context, run: Any) -> Tensor:
    o = c.options
    preview = _finished(run(c.load_source(o.size), size=o.size, steps=o.steps))
    if o.print_size is None:
        return preview
    return _finished(run(c.load_source(o.print_size), size=o.print_size, start=preview))
