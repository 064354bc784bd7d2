"""Formulas with their gradients written out, where autograd would make several copies of a map or a picture."""

from typing import Any

import torch
from torch import Tensor


class Moments(torch.autograd.Function):
    """F Fᵀ / (H W) in float32, perhaps below a row of each channel's mean."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, with_mean: bool) -> Tensor:
        rows = features.movedim(1, -1).flatten(1, 2)  # (N, H W, C)
        ctx.save_for_backward(rows)
        ctx.shape, ctx.with_mean = features.shape, with_mean
        if rows.is_cuda and rows.dtype == torch.float16:  # the sums overflow float16
            gram = torch.bmm(rows.mT, rows, out_dtype=torch.float32) / rows.shape[1]
        else:
            wide = rows.float() if rows.dtype == torch.float16 else rows  # bfloat16 has the range, and rounds once
            gram = torch.bmm(wide.mT, wide).float() / rows.shape[1]  # `@` would copy the transpose
        return torch.cat([rows.mean(1, keepdim=True, dtype=torch.float32), gram], 1) if with_mean else gram

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (rows,) = ctx.saved_tensors
        of_gram, share = gradient[:, ctx.with_mean :], 1 / rows.shape[1]
        symmetric, of_mean = (of_gram + of_gram.mT).to(rows.dtype), gradient[:, :1].to(rows.dtype)
        # `alpha` is applied to the float32 sums; dividing `symmetric` first would underflow float16.
        product = torch.baddbmm(of_mean, rows, symmetric, beta=share * ctx.with_mean, alpha=share)
        return product.view(len(rows), *ctx.shape[2:], -1).movedim(-1, 1), None


class Roughness(torch.autograd.Function):
    """mean(horizontal differences²) + mean(vertical differences²)"""

    @staticmethod
    def forward(ctx: Any, images: Tensor) -> Tensor:
        ctx.save_for_backward(images)
        return images.diff(dim=3).square_().mean() + images.diff(dim=2).square_().mean()

    @staticmethod
    def backward(ctx: Any, wish: Tensor) -> Tensor:
        (images,) = ctx.saved_tensors
        gradient = torch.zeros_like(images)
        for axis in (2, 3):
            steps = images.diff(dim=axis)
            steps *= 2 * wish / steps.numel()
            gradient.narrow(axis, 1, steps.shape[axis]).add_(steps)
            gradient.narrow(axis, 0, steps.shape[axis]).sub_(steps)
        return gradient


class Held(torch.autograd.Function):
    """The picture held to [0, 1], and the mean square of how far it strays to within `margin` of those ends."""

    @staticmethod
    def forward(ctx: Any, raw: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(raw)
        ctx.margin = margin
        return raw.clamp(0, 1), raw.clamp(margin, 1 - margin).sub_(raw).square_().mean()

    @staticmethod
    def backward(ctx: Any, of_image: Tensor, of_straying: Tensor) -> tuple[Tensor, None]:
        (raw,) = ctx.saved_tensors
        gradient, stiffness = torch.where((raw >= 0).logical_and_(raw <= 1), of_image, 0), 2 * of_straying / raw.numel()
        for part, channel in zip(gradient.unbind(1), raw.unbind(1), strict=True):  # a third of the memory
            part.addcmul_(channel.clamp(ctx.margin, 1 - ctx.margin).sub_(channel), -stiffness)
        return gradient, None
