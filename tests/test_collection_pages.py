"""The collection pages for networks that are not single-label classifiers."""

import pytest
import streamlit as st
from torch import nn

import viz
from ui import ideals, model_picker, networks, tasks

from .networks import small_resnet
from .test_gallery import write
from .test_pages import headings, problems, visit

NETWORKS = {
    "backbone": lambda: (small_resnet()[:8], {"size": (32, 48), "head": "embedding"}),
    "segmentation": lambda: (nn.Sequential(*small_resnet()[:5], nn.Upsample((32, 32))), {"size": 32}),
    "multi-label": lambda: (small_resnet(), {"size": 32, "head": "sigmoid"}),
}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("page", "heading"),
    [("features", "Your picture"), ("neighbours", "Pixels"), ("channel", "Top patches"), ("mistakes", "exactly right")],
)
def test_page_shows_its_result(page, heading, network, tmp_path, monkeypatch):
    for index in range(6):
        write(tmp_path / f"class {index % 2}" / f"{index}.png", index)
    monkeypatch.setattr(st, "page_link", lambda *args, **kwargs: None)
    monkeypatch.setattr(viz, "sample_folder", lambda name, progress=None: tmp_path)
    monkeypatch.setattr(tasks, "PATIENCE", 100)
    monkeypatch.setattr(ideals, "STEPS", 2)
    module, options = NETWORKS[network]()
    source = networks.Source(network, network, "None", lambda progress: viz.Network(module, **options))
    monkeypatch.setattr(model_picker, "pick", lambda *args, **kwargs: source)
    test = visit(page, embedding="pca", colour_by="error")
    assert problems(test) == [] and not test.warning
    if page == "mistakes" and network != "multi-label":
        assert "no classes" in test.info[0].value
    else:
        assert heading in headings(test)
