"""The server side of the activation explorer: layer data for a still image, and for live camera frames."""

import base64
import json
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch.nn.functional as F
from torch import Tensor

import viz
from viz.checks import index_in

from . import components, explore
from .jobs import Command, Job, Report
from .pixels import data_url, packed
from .sidebar import Scene

MAX_TILE_SIZE = 64  # A larger map is average-pooled for the grid.
MAX_BLOCK_VALUES = 2**18  # Exact values are sent in blocks of whole channels, about 1 MB each.
MAX_CAMERA_FRAME_SIZE = 640
TOP_CLASS_COUNT = 5


class ActivationJob(Job):
    """Every response is a line of JSON followed by little-endian float32 values.

    Still images are served over HTTP from cached activations. Camera frames arrive over the WebSocket. Only the newest
    is processed, and only its response is held, until the next frame or the end of the stream.
    """

    LIMIT = 16

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._pending_frame: Command | None = None
        self._camera_response = b""
        super().__init__()

    @property
    def done(self) -> bool:
        return self._pending_frame is None

    def respond(self, query: Mapping[str, str]) -> bytes:
        """Without `layer`, describe the network and the image. With `block`, return only that block's values."""
        net = self._scene.model.net
        activations = explore.activations(self._scene)
        if "layer" not in query:
            frame = _describe_frame(net, self._scene.x, activations["output"], "PNG")
            return _encode_response(frame | components.describe_layers(net) | {"labels": net.labels})
        layer = net.layers[query["layer"]]
        values = activations[layer.name]
        block_size = max(1, MAX_BLOCK_VALUES // values[0].numel()) if layer.is_map else len(values)
        blocks = values.split(block_size)
        if "block" in query:
            return _encode_response({}, blocks[index_in(int(query["block"]), len(blocks), "block")])
        header = _describe_layer(net, layer, values, self._scene.x, query.get("own_scale") == "true")
        # The first response includes the block that is displayed by default, which saves a request.
        block_index = header.get("strongestChannel", 0) // block_size
        header |= {"blockSize": block_size, "blockIndex": block_index}
        return _encode_response(header, blocks[block_index] if layer.has_channels else None)

    def unwatch(self, notify: Callable[[], None]) -> None:
        super().unwatch(notify)
        self.send({"do": "stop_camera"})

    def _obey(self, command: Command) -> None:
        self.paused = False
        if command.get("do") == "frame":
            self._pending_frame = command
        elif command.get("do") == "stop_camera":
            self._release()

    def _advance(self) -> None:
        command, self._pending_frame = self._pending_frame, None
        assert command is not None
        net = self._scene.model.net
        layer = net.layers[command["layer"]]
        x = net.prepare(viz.load_image(base64.b64decode(command["image"]), MAX_CAMERA_FRAME_SIZE), self._scene.crop)
        activations = net.activations(x[None], [layer.name, "output"])
        values = activations[layer.name][0]
        header = _describe_layer(net, layer, values, x, bool(command["ownScale"]))
        header |= _describe_frame(net, x, activations["output"][0], "JPEG")
        if layer.is_map:  # Only the displayed channel's exact values are sent.
            channel = command["channel"] if command["channel"] in range(len(values)) else 0
            header["channel"] = channel
            values = values[channel]
        self._camera_response = _encode_response(header, values if layer.has_channels else None)

    def _release(self) -> None:
        self._pending_frame = None
        self._camera_response = b""

    def _report(self) -> Report:
        return Report({"state": self.state, "message": self.message}, self._camera_response)


def _encode_response(header: Mapping[str, Any], values: Tensor | None = None) -> bytes:
    body = b"" if values is None else values.numpy().astype("<f4", copy=False).tobytes()
    return json.dumps(header).encode() + b"\n" + body


def _describe_frame(
    net: viz.Network, x: Tensor, logits: Tensor, image_format: Literal["PNG", "JPEG"]
) -> dict[str, Any]:
    classes = []
    if net.labels:
        probabilities = net.probabilities(logits)
        for index in logits.topk(min(TOP_CLASS_COUNT, len(logits))).indices.tolist():
            classes.append({"label": net.labels[index], "probability": float(probabilities[index])})
    return {"photo": data_url(viz.encode(x, image_format)), "size": x.shape[1:], "classes": classes}


def _describe_layer(net: viz.Network, layer: viz.Layer, values: Tensor, x: Tensor, own_scale: bool) -> dict[str, Any]:
    header: dict[str, Any] = {"name": layer.name, "shape": values.shape}
    if not layer.has_channels:
        return header | {"kind": "other"}
    summary = viz.summarise_channels(values)
    header["deadCount"] = int(summary.dead.sum())
    if not layer.is_map:
        is_output = layer is net.layers.output_path[-1] and values.numel() == len(net.labels)
        return header | {"kind": "units", "isOutput": is_output, "isActivation": layer.kind == "activation"}

    _, row_count, column_count = values.shape
    size = (x.shape[1], x.shape[2])
    pooled = F.avg_pool2d(values, math.ceil(min(row_count, column_count) / MAX_TILE_SIZE), ceil_mode=True)
    return header | {
        "kind": "map",
        "tiles": vars(components.Tiles.of_maps(*explore.channel_scale(pooled, own_scale))),
        "strongestChannel": int(summary.mean.argmax()),
        "mean": packed(summary.mean),
        "peak": packed(summary.peak),
        "palettes": {"positive": viz.Scale(0, 1).colours, "signed": viz.Scale(-1, 1).colours},
        "box": viz.map_box(layer, (row_count, column_count), size),
        "receptiveField": layer.receptive_field,
        # A receptive field is the product of a (top, bottom) and a (left, right) interval.
        "rowIntervals": [viz.receptive_box(layer, (row, 0), size)[0::2] for row in range(row_count)],
        "columnIntervals": [viz.receptive_box(layer, (0, column), size)[1::2] for column in range(column_count)],
    }
