"""The attribution methods as the pages offer them, and how their maps are shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st
from torch import Tensor

import viz

from . import components, look, pixels, view
from .sidebar import Scene


@dataclass(frozen=True)
class Method:
    title: str
    function: Callable[..., Any]
    unit: str  # of the values on the legend
    reports_progress: bool = False
    signed: bool = False  # its colours are summed with their signs; others by size

    def run(self, net: viz.Network, x: Tensor, target: viz.Target, progress: viz.Progress, **options: Any) -> Any:
        return self.function(net, x, target, **options, **({"progress": progress} if self.reports_progress else {}))

    def code(self, target: str, options: Mapping[str, Any], net: str = "net") -> str:
        arguments = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"viz.{self.function.__name__}({net}, x, {target}{arguments})"

    def heat(self, attribution: Tensor) -> Tensor:
        return attribution.sum(0) if self.signed and attribution.ndim == 3 else viz.importance(attribution)

    def scale(self, heat: Tensor, palette: str | None = None) -> viz.Scale:
        """A few pixels of a gradient are far above the rest, and would leave everything else dark."""
        scale = viz.Scale.of(heat, 1 if self.function in (viz.grad_cam, viz.occlusion) else 0.995, palette)
        return viz.Scale(-scale.high, scale.high, palette) if self.signed else scale

    @property
    def opacity(self) -> float:
        return 0.6 if self.function is viz.grad_cam else 0.7 if self.function is viz.occlusion else 0.88


METHODS = {
    "grad_cam": Method("Grad-CAM", viz.grad_cam, "evidence"),
    "gradient": Method("Gradient", viz.saliency, "size of the gradient"),
    "smoothgrad": Method("SmoothGrad", viz.smoothgrad, "size of the mean gradient", reports_progress=True),
    "integrated": Method("Integrated gradients", viz.integrated_gradients, "contribution", True, signed=True),
    "occlusion": Method("Occlusion", viz.occlusion, "drop in probability", True, signed=True),
    "guided": Method("Guided backprop", viz.guided_backprop, "size of the signal"),
    "deconvnet": Method("Deconvnet", viz.deconvnet, "size of the signal"),
    "guided_grad_cam": Method("Guided Grad-CAM", viz.guided_grad_cam, "size of the signal"),
}


def attribution(result: Tensor | viz.IntegratedGradients) -> Tensor:
    return result if isinstance(result, Tensor) else result.attribution


def palette() -> str:
    return view.segments("Colours", "colours", list(viz.PALETTES), "warm")


def window_for(net: viz.Network) -> dict[str, int]:
    """Occlusion's usual 32 and 16 px, in proportion for a network of another size."""
    window = 2 * max(2, round(net.size / 14))
    return {"window": window, "stride": window // 2}


def backdrop(scene: Scene) -> Tensor:
    """The picture in grey, so that every colour on it belongs to the map."""
    return scene.enlarged.mean(0).expand(3, -1, -1)


def show_map(scene: Scene, method: Method, values: Tensor, scale: viz.Scale, name: str, unit: str = "") -> None:
    """The map over the picture, with its downloads. `name` is that of their files, and unique on the page."""
    heat, photo = method.heat(values), backdrop(scene)
    components.heat_map(f"map-{name}", photo, heat, scale, unit or method.unit, opacity=method.opacity)

    def png() -> bytes:
        return pixels.overlay_png(photo, scale.paint(heat), opacity=method.opacity)

    with st.container(horizontal=True):
        look.download("Map (PNG)", f"{name}.png", png, key=f"png-{name}")
        look.download("Values (.npy)", f"{name}.npy", lambda: look.npy(values), key=f"npy-{name}")


def figure(image: Tensor, alt: str, sharp: bool = False, wide: bool = False) -> None:
    """`st.image` would compress and blur it."""
    url = pixels.data_url(viz.encode(image, "PNG" if sharp else "JPEG"))
    st.html(f'<img class="plate{" sharp" * sharp}{" wide" * wide}" alt="{alt}" src="{url}">')
