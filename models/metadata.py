"""The preprocessing, architecture name and class names that training scripts save with their weights."""

import argparse
import ast
import contextlib
import json
import re
import types
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from .names import names_in

_INPUT_PREFIX = r"_?((pixel|image|img|input|data|dataset|norm|normali[sz]e|normali[sz]ation|imagenet|rgb|train|val)_)?"
MEAN_KEY = re.compile(_INPUT_PREFIX + "(means?|mu)", re.IGNORECASE)
STD_KEY = re.compile(_INPUT_PREFIX + "(stds?|sigma)", re.IGNORECASE)
SECTION_KEY = re.compile(r"args|cfg|conf|param|^opts?$|options|settings|meta|preprocess|transform|normali|^data")
UNRELATED_SECTION_KEY = re.compile(r"optim|sched|loss|teacher|target|label|noise|callback|logg|^aug|state_dict")
ARCHITECTURE_KEYS = ("architecture", "arch", "model", "model_name", "backbone", "backbone_name", "encoder_name")
CLASS_NAME_KEYS = ("class_to_idx", "idx_to_class", "classes", "class_names", "id2label", "label_names")
CROP_SIZE_KEYS = ("val_crop_size", "crop_size")
IMAGE_SIZE_KEYS = ("input_size", "img_size", "image_size", "im_size", "input_shape", "resolution")
RESIZE_KEYS = ("val_resize_size", "resize_size", "resize")
CHOICES = {
    "interpolation": ("bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"),
    "crop_mode": ("center", "squash", "border"),
}
# Only these reach timm's constructor: other arguments could name a file or start a download.
MODEL_OPTION_CHOICES: dict[str, tuple[Any, ...]] = {
    "global_pool": ("avg", "max", "avgmax", "catavgmax", "token", "map"),
    "output_stride": (8, 16),
    "act_layer": ("relu", "relu6", "leaky_relu", "elu", "gelu", "gelu_tanh", "quick_gelu", "silu", "swish", "mish"),
}
MAX_SECTION_COUNT = 1000
MAX_TEXT_BYTES = 2**23
MIN_BYTE_SCALE_MEAN = 100
MIN_IMAGE_SIZE = 8
MAX_IMAGE_SIZE = 4096


@dataclass(frozen=True)
class Metadata:
    origin: str = ""  # A phrase for `preprocessing_source`.
    preprocessing: dict[str, Any] = field(default_factory=dict)  # Keys of `pretrained_cfg`; sizes are (height, width).
    architectures: tuple[str, ...] = ()  # Names that may be an architecture's, each with or without a tag.
    is_timm: bool = False  # Whether timm wrote it, which tells timm's resnet18 from torchvision's.
    model_options: dict[str, Any] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)


def read_metadata(
    content: Mapping[Any, Any], origin: str = "the checkpoint's metadata", feature_counts: Collection[int] = ()
) -> Metadata:
    """Collect each setting from the first section of `content` that has it.

    `feature_counts` are the input widths of the saved linear layers, which tutorials also store as `input_size`.
    """
    ranked_sections = sorted(_find_sections(content), key=lambda item: _rank_section(item[0]))
    sections = [section for _, section in ranked_sections]
    preprocessing: dict[str, Any] = {}
    model_options: dict[str, Any] = {}
    architectures = []
    for path, section in ranked_sections:
        preprocessing = _parse_preprocessing(section, not path, feature_counts) | preprocessing
        options = {"global_pool": section.get("gp"), **section}
        model_options = _select_choices(options, MODEL_OPTION_CHOICES) | model_options
        for name in map(section.get, ARCHITECTURE_KEYS):
            if isinstance(name, str):
                name = name.rpartition("/")[2]  # "hf-hub:timm/resnet18.a1_in1k"
                tag = section.get("tag") if "architecture" in section else None
                architectures.append(f"{name}.{tag}" if tag and "." not in name else name)
    architectures.sort(key=lambda name: "." not in name)
    is_timm = any("crop_pct" in section for section in sections)
    class_names = next(filter(None, map(_parse_class_names, sections)), list[str]())
    return Metadata(origin, preprocessing, tuple(dict.fromkeys(architectures)), is_timm, model_options, class_names)


def read_sidecar_config(checkpoint_path: Path) -> Metadata:
    """Read the config.json that timm saves beside its weights. Any other config.json gives empty metadata."""
    path = checkpoint_path.with_name("config.json")
    if (
        not path.is_file()
        or path.stat().st_size > MAX_TEXT_BYTES
        or b'"architecture"' not in (data := path.read_bytes())
    ):
        return Metadata()
    try:
        content = json.loads(data)
    except ValueError as error:
        raise ValueError(f"The config.json beside the checkpoint is not valid JSON: {error}.") from error
    return read_metadata(content, "the config.json beside the checkpoint") if isinstance(content, dict) else Metadata()


def _find_sections(content: Mapping[Any, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return (key path, entries) for `content` and its nested configuration mappings, in breadth-first order."""
    sections = [("", _decode_entries(content))]
    for path, section in sections:
        for key, value in section.items():
            is_relevant = (path or SECTION_KEY.search(key)) and not UNRELATED_SECTION_KEY.search(key)
            if is_relevant and isinstance(value, Mapping) and len(sections) < MAX_SECTION_COUNT:
                sections.append((f"{path}/{key}", _decode_entries(value)))
    return sections


def _rank_section(path: str) -> tuple[bool, bool]:
    """A run's own settings override the configuration of its initial weights; validation's override training's."""
    return bool(re.search("(pretrained|default)_cfg", path)), bool(re.search(r"/train(_\w+)?(/|$)", path))


def _decode_entries(section: Mapping[Any, Any]) -> dict[str, Any]:
    return {key.lower(): _decode_value(value) for key, value in section.items() if isinstance(key, str)}


def _decode_value(value: Any) -> Any:
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return vars(value)
    if isinstance(value, str) and len(value) <= MAX_TEXT_BYTES:
        # safetensors metadata is text, written with `json.dumps` or `str`.
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value)
    if isinstance(value, Tensor) and value.numel() > 3:
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def _parse_preprocessing(
    section: dict[str, Any], is_top_level: bool, feature_counts: Collection[int]
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, pattern in (("mean", MEAN_KEY), ("std", STD_KEY)):
        for key in filter(pattern.fullmatch, section):
            if not _is_pixel_statistic(key, section, is_top_level):
                continue
            values = _parse_numbers(section[key])
            if len(values) in (1, 3) and max(values) <= 255 and (min(values) > 0 or name == "mean"):
                settings[name] = values
    if len(settings) == 1 and "crop_pct" not in section:  # Outside timm's arguments, a lone `std` is not the input's.
        settings.clear()

    has_head_widths = any(key.startswith(("output_size", "hidden")) for key in section)
    count = section.get("input_size")
    if isinstance(count, int) and (has_head_widths or (is_top_level and count in feature_counts)):
        section = {**section, "input_size": None}
    for prefix in ("img", "image", "input"):
        if f"{prefix}_height" in section and f"{prefix}_width" in section:
            section = {**section, "img_size": [section[f"{prefix}_height"], section[f"{prefix}_width"]]}
    crop_size = next(_parse_sizes(section, CROP_SIZE_KEYS), None)
    image_size = next(_parse_sizes(section, IMAGE_SIZE_KEYS if is_top_level else (*IMAGE_SIZE_KEYS, "size")), None)
    if size := crop_size or image_size:
        size = size * 2 if len(size) == 1 else size
        settings["input_size"] = size
    resize_size = next(_parse_sizes(section, RESIZE_KEYS), image_size if crop_size else None)
    if resize_size and min(resize_size) >= min(size or resize_size):
        settings["resize_size"] = resize_size[0] if len(resize_size) == 1 else resize_size
        settings["crop_mode"] = "center" if len(resize_size) == 1 else "squash"  # As torchvision's `Resize` reads it.
    crop_fraction = _parse_numbers(section.get("crop_pct"))
    if len(crop_fraction) == 1 and crop_fraction[0] > 0:
        settings["crop_pct"] = crop_fraction[0]
    # `str(InterpolationMode.BICUBIC)` is "InterpolationMode.BICUBIC".
    names = {key: value.rpartition(".")[2].lower() for key in CHOICES if isinstance(value := section.get(key), str)}
    return settings | _select_choices(names, CHOICES)


def _is_pixel_statistic(key: str, section: dict[str, Any], is_top_level: bool) -> bool:
    """A scalar under a generic key may describe a metric or a regression target. Sequences are per channel."""
    if isinstance(section[key], list | tuple) or re.match(r"_?(pixel|image|img|input|norm|rgb)", key):
        return True
    has_image_size = any(name in section for name in (*IMAGE_SIZE_KEYS, *CROP_SIZE_KEYS))
    if key.endswith(("mu", "sigma")) or (is_top_level and not has_image_size):
        return False
    is_mean = bool(MEAN_KEY.fullmatch(key))
    return not is_mean or not any(1 < value < MIN_BYTE_SCALE_MEAN for value in _parse_numbers(section[key]))


def _select_choices(section: Mapping[str, Any], choices: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
    return {key: section[key] for key, values in choices.items() if section.get(key) in values}


def _parse_sizes(section: dict[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[int, ...]]:
    """Yield (side,) or (height, width) for each of `keys` that holds an image size, with or without channels."""
    for key in keys:
        values = _parse_numbers(section.get(key))
        sides = tuple(int(value) for value in values if value >= MIN_IMAGE_SIZE)
        if len(sides) in (1, 2) and max(sides) <= MAX_IMAGE_SIZE:
            yield sides


def _parse_numbers(value: Any, max_depth: int = 4) -> tuple[float, ...]:
    """Return a number or a short nested sequence of numbers as a flat tuple; anything else as an empty one."""
    value = _decode_value(value)
    if isinstance(value, list | tuple) and len(value) <= 3 and max_depth:
        return tuple(number for item in value for number in _parse_numbers(item, max_depth - 1))
    return (float(value),) if type(value) in (int, float) and abs(value) < 1e9 else ()


def _parse_class_names(section: dict[str, Any]) -> list[str]:
    for key in CLASS_NAME_KEYS:
        with contextlib.suppress(KeyError, ValueError):  # `classes` may be a count, for example.
            return names_in(section[key])
    return []
