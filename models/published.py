"""The preprocessing and the class names that timm and torchvision publish with their weights."""

from typing import Any

from .weights import TORCHVISION

PREPROCESSING_KEYS = ("input_size", "mean", "std", "crop_pct", "crop_mode", "interpolation", "resize_size")
MAX_PROJECTION_WIDTH = 4096  # timm's label sets other than ImageNet-1k all have more than 11,000 classes.


def list_tags(architecture: str) -> list[str]:
    """Return the tags of `architecture`'s published weights, the default first."""
    import timm  # Takes seconds to import.
    import torchvision

    if architecture.startswith(TORCHVISION):
        return [
            weights.name for weights in torchvision.models.get_model_weights(architecture.removeprefix(TORCHVISION))
        ]
    names = timm.models.get_arch_pretrained_cfgs(architecture)
    return [name.partition(".")[2] for name in names] or [""]


def get_config(architecture: str, tag: str = "") -> dict[str, Any]:
    """Return the `pretrained_cfg` of `architecture`'s weights with `tag`, or of its default weights."""
    import timm
    import torchvision

    tags = list_tags(architecture)
    if tag and tag not in tags:
        raise ValueError(f"{architecture} has no weights with the tag {tag!r}. Its tags are: {', '.join(tags)}.")
    tag = tag or tags[0]
    name = f"{architecture}.{tag}" if tag else architecture
    if not architecture.startswith(TORCHVISION):
        config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        return {**config.to_dict(), "preprocessing_source": f"timm's configuration for {name}"}

    transform = torchvision.models.get_model_weights(architecture.removeprefix(TORCHVISION))[tag].transforms()
    (crop_size,) = transform.crop_size
    (resize_size,) = transform.resize_size
    return {
        "input_size": (3, crop_size, crop_size),
        "mean": tuple(transform.mean),
        "std": tuple(transform.std),
        "resize_size": resize_size,
        "crop_pct": crop_size / resize_size,  # Applies at any other input size.
        "interpolation": transform.interpolation.value,
        "preprocessing_source": f"torchvision's transform for {name.removeprefix(TORCHVISION)}",
    }


def is_embedding(config: dict[str, Any]) -> bool:
    """Return whether the published weights have no trained classifier: no head, or a CLIP-style projection."""
    output_count = config.get("num_classes", 1000)
    if output_count == 1000:
        return str(config.get("tag")).endswith("dino")  # Self-supervised ResMLPs keep timm's default `num_classes`.
    return bool(output_count <= MAX_PROJECTION_WIDTH)


def get_label_names(config: dict[str, Any]) -> list[str]:
    """Return the class names of the published weights, or an empty list if timm does not know them."""
    import timm
    import torchvision

    if is_embedding(config):
        return []
    if config.get("num_classes", 1000) == 1000:
        return list(torchvision.models.ResNet18_Weights.IMAGENET1K_V1.meta["categories"])
    if subset := timm.data.infer_imagenet_subset(config):
        info = timm.data.ImageNetInfo(subset)
        return [info.index_to_description(index).split(",")[0] for index in range(info.num_classes())]
    return []
