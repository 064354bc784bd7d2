"""Everything that looks inside a network. Images are float32 tensors (3, H, W), sRGB, in [0, 1]."""

from .attribution.attention import Attention, attention, attention_rollout
from .attribution.cut_out import cut_out
from .attribution.fills import filled
from .attribution.grad_cam import cam_layers, grad_cam
from .attribution.gradients import IntegratedGradients, integrated_gradients, saliency, smoothgrad
from .attribution.guided import deconvnet, guided_backprop, guided_grad_cam, has_relus
from .attribution.occlusion import Occluder, occlusion
from .attribution.targets import Contrast, Target, Unit, score
from .attribution.trust import Faithfulness, faithfulness, importance, randomised, similarity
from .device import best_device, describe_device, return_memory
from .explore.ablation import switched_off
from .explore.channels import ChannelSummary, map_box, receptive_box, summarise_channels
from .explore.filters import filter_faces, filters, measure_filters
from .explore.structure import bottlenecks, gradient_sizes, shortcuts, without_shortcuts
from .files import write_new, write_whole
from .gallery.candidate_scores import score_candidates, select_candidate
from .gallery.embedding import embed, grid_layout, place
from .gallery.gallery import Gallery
from .gallery.index import index_folder
from .gallery.labels import classes_of, folder_classes
from .gallery.listing import pictures_in
from .gallery.patches import Patch, top_patches
from .gallery.sources import sample_folder
from .images.display import PALETTES, Scale, about_grey, as_picture, as_sheet, each_to_its_peak, one_picture, sheet
from .images.export import animation, export
from .images.files import (
    ImageError,
    decode,
    encode,
    load_image,
    load_mask,
    read_image_size,
    read_shared_window,
    stored_range,
    to_pil,
)
from .images.paintings import PAINTINGS
from .images.samples import SAMPLES, sample
from .images.sizes import check_mask, fitted, resize, shrunk
from .network.defaults import content_layer, dream_layer, feature_layer, map_layers, stage_layers, style_layers
from .network.layers import Layer
from .network.network import Network, NoClassesError
from .painter.painter import Painter, load_painter
from .painter.training import Training, style_loss, train_style
from .progress import Progress
from .recipe import Recipe, digest_of, read_recipe, with_recipe
from .synthesis.canvas import Fourier, Pixels, Spectrum
from .synthesis.dream import dream
from .synthesis.fool import fool
from .synthesis.invert import invert, psnr
from .synthesis.maximize import Classic, Modern, maximize
from .synthesis.neighbours import neighbour_texture
from .synthesis.optimizers import LBFGS, Adam, Ascent
from .synthesis.render import Estimate, estimate, render
from .synthesis.run import Frame, Run, optimize
from .synthesis.strip import Strip
from .synthesis.style import compute_style_ratio, stylize
from .synthesis.terms import Term, gram, total_variation
from .synthesis.texture import texture
from .synthesis.transforms import Affine, Jitter
from .tables import as_csv, gallery_table, layer_table

__all__ = [
    "LBFGS",
    "PAINTINGS",
    "PALETTES",
    "SAMPLES",
    "Adam",
    "Affine",
    "Ascent",
    "Attention",
    "ChannelSummary",
    "Classic",
    "Contrast",
    "Estimate",
    "Faithfulness",
    "Fourier",
    "Frame",
    "Gallery",
    "ImageError",
    "IntegratedGradients",
    "Jitter",
    "Layer",
    "Modern",
    "Network",
    "NoClassesError",
    "Occluder",
    "Painter",
    "Patch",
    "Pixels",
    "Progress",
    "Recipe",
    "Run",
    "Scale",
    "Spectrum",
    "Strip",
    "Target",
    "Term",
    "Training",
    "Unit",
    "about_grey",
    "animation",
    "as_csv",
    "as_picture",
    "as_sheet",
    "attention",
    "attention_rollout",
    "best_device",
    "bottlenecks",
    "cam_layers",
    "check_mask",
    "classes_of",
    "compute_style_ratio",
    "content_layer",
    "cut_out",
    "decode",
    "deconvnet",
    "describe_device",
    "digest_of",
    "dream",
    "dream_layer",
    "each_to_its_peak",
    "embed",
    "encode",
    "estimate",
    "export",
    "faithfulness",
    "feature_layer",
    "filled",
    "filter_faces",
    "filters",
    "fitted",
    "folder_classes",
    "fool",
    "gallery_table",
    "grad_cam",
    "gradient_sizes",
    "gram",
    "grid_layout",
    "guided_backprop",
    "guided_grad_cam",
    "has_relus",
    "importance",
    "index_folder",
    "integrated_gradients",
    "invert",
    "layer_table",
    "load_image",
    "load_mask",
    "load_painter",
    "map_box",
    "map_layers",
    "maximize",
    "measure_filters",
    "neighbour_texture",
    "occlusion",
    "one_picture",
    "optimize",
    "pictures_in",
    "place",
    "psnr",
    "randomised",
    "read_image_size",
    "read_recipe",
    "read_shared_window",
    "receptive_box",
    "render",
    "resize",
    "return_memory",
    "saliency",
    "sample",
    "sample_folder",
    "score",
    "score_candidates",
    "select_candidate",
    "sheet",
    "shortcuts",
    "shrunk",
    "similarity",
    "smoothgrad",
    "stage_layers",
    "stored_range",
    "style_layers",
    "style_loss",
    "stylize",
    "summarise_channels",
    "switched_off",
    "texture",
    "to_pil",
    "top_patches",
    "total_variation",
    "train_style",
    "with_recipe",
    "without_shortcuts",
    "write_new",
    "write_whole",
]
