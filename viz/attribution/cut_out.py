"""The object behind a map, cut out by GrabCut (Rother, Kolmogorov and Blake 2004)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..images.blur import blurred
from ..images.files import to_pil
from ..images.sizes import check_image, fitted, resize
from ..notebook import displayed
from .trust import importance, is_flat

WORKING_SIDE = 400  # GrabCut's time grows faster than the area, so it sees a small copy
SURE_OBJECT, LIKELY_OBJECT, SURE_BACKGROUND = 0.95, 0.65, 0.2  # quantiles of the map


@displayed
def cut_out(image: Tensor, attribution: Tensor) -> Tensor:
    """(4, H, W): `image`, transparent but for the object. The map may be smaller, and covers the same view.

    As in Simonyan et al. 2014, the most salient pixels seed the object's colours and the least the background's.
    """
    import cv2  # few visits need it

    image = check_image(image).detach().cpu().float()
    values = importance(attribution).detach().cpu().float()
    if abs(values.shape[1] - values.shape[0] * image.shape[2] / image.shape[1]) > 1 + image.shape[2] / image.shape[1]:
        raise ValueError(
            f"The map has shape {tuple(values.shape)} and `image` {tuple(image.shape)}, so they show different views. "
            "Pass the image that the map was computed on: `net.prepare(image)`."
        )
    if is_flat(values):
        raise ValueError("The map is flat, so it points at no object. Choose another target or method.")
    size = fitted(image, min(WORKING_SIDE, max(image.shape[1:])))
    heat = F.interpolate(blurred(values[None], min(values.shape) / 30)[None], size, mode="bilinear")[0, 0].numpy()
    sure, likely, background = np.quantile(heat, [SURE_OBJECT, LIKELY_OBJECT, SURE_BACKGROUND])
    labels = np.select(
        [heat <= background, heat >= sure, heat > likely], [cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD
    ).astype(np.uint8)
    if not (labels == cv2.GC_FGD).any():
        raise ValueError("The map speaks only against the target, so it points at no object. Choose another.")
    cv2.setRNGSeed(0)  # for this thread's k-means
    pixels, models = np.asarray(to_pil(resize(image, size))), np.zeros((2, 1, 65))
    cv2.grabCut(pixels, labels, (0, 0, 0, 0), models[0], models[1], 4, cv2.GC_INIT_WITH_MASK)

    # Specks of the object's colours elsewhere in the picture hold no seed, and go.
    _, parts = cv2.connectedComponents(np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8))
    mask = torch.from_numpy(np.isin(parts, np.unique(parts[labels == cv2.GC_FGD]))).float()
    alpha = resize(blurred(mask[None], 0.8), (image.shape[1], image.shape[2]), "bilinear").mul(2).sub(0.5).clamp(0, 1)
    return torch.cat([image, alpha])
