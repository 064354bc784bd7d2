"""Pages without a browser. LeNet keeps them quick; the slow ones add the pretrained models."""

import io
import json

import numpy as np
import pytest
import streamlit as st
import torch
import torchvision
from PIL import Image
from streamlit.testing.v1 import AppTest
from torch import nn
from torchvision import transforms

import models
import viz
from ui import access, explain, ideals, networks, own, recipes, sidebar, tasks, view, workspace

from .conftest import ROOT
from .networks import randomised
from .test_activation_job import parse_response


def visit(page, **link):
    def script(path):
        import runpy

        import app

        app.show(lambda: runpy.run_path(path), page=path.rpartition("/")[2].removesuffix(".py"))

    test = AppTest.from_function(script, args=((ROOT / "pages" / f"{page}.py").as_posix(),), default_timeout=120)
    test.query_params.update({"model": "lenet5"} | link)
    return test.run()


@pytest.fixture(autouse=True)
def without_navigation(monkeypatch):
    monkeypatch.setattr(st, "page_link", lambda *args, **kwargs: None)


@pytest.fixture(autouse=True)
def small_collection(request, monkeypatch, tmp_path):
    """Pages on a collection wait for it, and it has six pictures."""
    if getattr(request.node, "callspec", None) and request.node.callspec.params.get("page") in (
        *sidebar.COLLECTION_PAGES,
        "fast",
    ):
        for n, name in enumerate(["cat", "coffee", "rocket", "temple", "flower", "digit"]):
            (folder := tmp_path / "six" / ["tabby", "digit 3"][n % 2]).mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.jpg").write_bytes(viz.encode(viz.sample(name), "JPEG"))
        monkeypatch.setattr(viz, "sample_folder", lambda name, progress=None: tmp_path / "six")
        monkeypatch.setattr(tasks, "PATIENCE", 100)
        monkeypatch.setattr(ideals, "STEPS", 2)


def problems(test):
    return [element.value for element in (*test.exception, *test.error)]


def headings(test):
    return " | ".join(element.value for element in test.subheader)


def get_explorer_data(test):
    return json.loads(test.get("bidi_component")[0].proto.json)


def request_layer(test, layer):
    *_, job = workspace._workspaces[test.session_state["owner"]].jobs.values()
    return parse_response(job.respond({"layer": layer}))


def snippet_result(test):
    scope = {}
    exec(test.code[0].value, scope)
    return scope["result"]


PAGES = sorted(path.stem for path in (ROOT / "pages").glob("*.py"))
MODELS = [
    "lenet5",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("inception_v3", "vit_small_patch16_224", "code-0")),
]
NO_MEANING = {
    ("guided", "vit_small_patch16_224"),
    ("guided", "code-0"),
    ("attention", "lenet5"),
    ("attention", "inception_v3"),
}


@pytest.fixture
def own_code(monkeypatch):
    """A ViT of a fixed size, with one logit."""
    module = torchvision.models.VisionTransformer(64, 16, 2, 2, 16, 32, num_classes=1)
    torch.nn.init.normal_(module.heads.head.weight)
    monkeypatch.setitem(own.FUNCTIONS, "mine.py:make", (module, {"size": 64}))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("page", PAGES)
def test_every_page_opens_on_a_result(page, model, own_code, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 100 if page in ("attention", "pair") else tasks.PATIENCE)
    test = visit(page, model=model, image="rocket", whole="True", beside="False")
    assert problems(test) == [] and not test.warning
    if (page, model) in NO_MEANING:
        assert "this network has no" in test.info[0].value.lower()
    else:
        assert ("mine.py:make" if model == "code-0" else f'models.load("{model}")') in test.code[0].value


def create_module(*last_layers):
    stages = [nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1), nn.ReLU()]
    return randomised(nn.Sequential(*stages, *last_layers))


OTHER_MODELS = {
    "backbone": lambda: (create_module(nn.AdaptiveAvgPool2d(1), nn.Flatten()), {"size": 64}),
    "segmenter": lambda: (create_module(nn.Conv2d(8, 3, 1), nn.Upsample(scale_factor=4)), {"size": 64}),
    "non-square": lambda: (
        create_module(nn.Flatten(), nn.Linear(8 * 16 * 12, 5)),
        {"size": (64, 48), "crop_mode": "border"},
    ),
}
CLASS_PAGES = ("compare", "fooling", "mistakes", "pair")


@pytest.mark.slow
@pytest.mark.parametrize("kind", OTHER_MODELS)
@pytest.mark.parametrize("page", sorted(set(PAGES) - {"attention"}))
def test_every_page_works_or_names_why_a_model_has_no_classes(page, kind, monkeypatch):
    monkeypatch.setitem(own.FUNCTIONS, f"{kind}.py:make", OTHER_MODELS[kind]())
    monkeypatch.setattr(tasks, "PATIENCE", 100)
    test = visit(page, model="code-0", beside="False")
    assert problems(test) == [] and not test.warning
    is_refused = any("no classes to predict" in element.value for element in test.info)
    assert is_refused == (page in CLASS_PAGES and kind != "non-square")
    assert is_refused or test.code


def test_a_large_upload_gives_the_pixels_of_torchvisions_transform(monkeypatch):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 2500, 3), np.uint8)).save(file, "JPEG")
    monkeypatch.setattr(workspace, "_owner", lambda: "owner of a large upload")
    key = viz.digest_of(file.getvalue())
    upload = workspace.Upload("large.jpg", file.getvalue(), None)
    workspace.current().keep_upload("image", key, upload)
    scene = visit("filters", image=key).session_state["scene"]
    transform = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor()])
    assert torch.equal(scene.x, transform(Image.open(file)))
    assert scene.code.endswith("net.prepare(viz.load_image('large.jpg'))")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("about", "heading"), [("gradient by depth", "times the gradient"), ("bottlenecks", "GoogLeNet's")]
)
def test_architecture_views_on_an_untrained_model(about, heading, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 60)
    test = visit("architecture", model="resnet18", model_untrained="True", about=about)
    assert problems(test) == [] and heading in headings(test) and len(snippet_result(test)) in (9, 18)
    assert any("its weights are random" in text.value for text in test.markdown)


def test_loaded_models_are_bounded_by_memory(monkeypatch):
    monkeypatch.setattr(networks, "_loading", {})
    monkeypatch.setattr(networks, "BUDGET", 3.5 * 4 * 61_706)
    for name in "abcadb":
        networks.load(networks.Source(name, name, "", lambda _: viz.Network(models.load("lenet5"))))
    assert list(networks._loading) == list("adb")


@pytest.mark.parametrize("page", [page for page in PAGES if page != "attention"])
@pytest.mark.slow
def test_a_damaged_link_falls_back_to_defaults(page):
    junk = {"image": "upload-of-someone-else", "layer": "<b>", "channel": "-3", "position": "x", "size": "99999"}
    junk |= {"window": "999", "stride": "0", "methods": "x", "explain": "?", "other": "3", "into": "3", "budget": "0"}
    junk |= {
        "of": "x",
        "sheet": "7",
        "variants": "3",
        "seed": "-1",
        "inverted": "a",
        "dream_channels": "x",
        "width": "1",
    }
    junk |= {"collection": "/", "cell": "3,x", "rows": "a", "features": "?", "embedding": "umap", "beside": "no"}
    test = visit(page, **junk, style_weight="nan", style_layers="a,b", target="1e9")
    assert problems(test) == []
    assert test.code[0].value == visit(page).code[0].value


@pytest.mark.parametrize("layer", ["conv1", "relu2", "pool2", "flatten", "relu3", "fc5"])
def test_activations_shows_what_its_snippet_computes(layer):
    test = visit("activations", layer=layer, channel="2")
    values = snippet_result(test)
    header, sent_values = request_layer(test, layer)
    assert get_explorer_data(test)["selection"]["channel"] == 2 and header["shape"] == list(values.shape)
    assert header["deadCount"] == sum(bool((channel <= 0).all()) for channel in values)
    assert torch.equal(sent_values, values.flatten())


def test_style_snapshots_from_release_0_1_0_open(monkeypatch):
    monkeypatch.setattr(workspace, "_owner", lambda: "released")
    monkeypatch.setattr(viz.network.network, "best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr(networks, "_loading", {})
    identity = ("style", "lenet5", "cat", "swirls", None, 384, 120, 0, "painterly", "photo", False)
    image = viz.encode(viz.resize(viz.sample("rocket"), (255, 384)))
    shelf = workspace.current().shelf
    shelf.put(repr(identity), "a1", {"settings": {"style_weight": 3.0}}, image)
    assert problems(visit("style", image="cat")) == []
    (job,) = workspace.current().jobs.values()
    (snapshot,) = job.snapshots
    assert snapshot.settings == {"style_weight": 3.0} and torch.equal(snapshot.image, viz.load_image(image))


@pytest.mark.parametrize(("settings", "expected"), [({}, False), ({"limit_distance": True}, True)])
def test_a_style_recipe_from_release_0_1_0_restores_without_the_distance_limit(settings, expected, monkeypatch):
    restored = {}
    monkeypatch.setattr(view, "start_over", lambda values, keeping: restored.update(values))
    monkeypatch.setattr(st, "session_state", {})
    recipes.restore(viz.Recipe("style", "vgg16", {"style_weight": 2.0} | settings))
    assert restored["limit_distance"] is expected and restored["style_weight"] == 2


def test_filters_finds_the_convolution_behind_a_layer():
    test = visit("filters", layer="pool2")
    assert "16 filters of 5 × 5 × 6" in headings(test)
    assert torch.equal(snippet_result(test), models.load("lenet5").conv2.weight)


@pytest.mark.slow
def test_pages_of_numbers_show_what_their_snippets_compute():
    def shown(test):
        return " ".join(element.proto.body for element in (*test.get("html"), *test.subheader))

    home, mine, table = map(visit, ("home", "own", "architecture"))
    assert f"digit 3</span><b>{snippet_result(home)['digit 3']:.1%}" in shown(home)
    assert f"<b>{snippet_result(mine).max():.1%}" in shown(mine)
    assert f"{sum(row[1] for row in snippet_result(table).values()):,} param" in shown(table)


@pytest.mark.parametrize(
    ("page", "link", "part"),
    [
        ("pair", {"method": "gradient"}, lambda result: result),
        ("attention", {"model": "code-0", "patch": "5"}, lambda result: result.rollout(5)),
        ("fast", {"beside": "False", "paint_size": "256", "paint_strength": "1.0"}, lambda result: result.image),
        ("features", {"embedding": "pca"}, lambda result: result),
    ],
)
@pytest.mark.slow
def test_other_pages_compute_what_their_snippets_do(page, link, part, own_code, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 60)
    monkeypatch.setattr(models, "load_function", own.FUNCTIONS.get)
    test = visit(page, **link)
    jobs = workspace._workspaces[test.session_state["owner"]].jobs
    (result,) = [
        job.result for key, job in jobs.items() if key[0] in ("attention", "painted", "embedding") or "Model 2" in key
    ]
    assert part(result).any() and torch.equal(part(result), snippet_result(test))


@pytest.mark.parametrize(
    ("page", "link"),
    [
        ("occlusion", {"window": "6", "stride": "5", "fill": "blur", "explain": "A rather than B"}),
        ("saliency", {"explain": "channel", "layer": "conv2", "channel": "4", "cam_layer": "relu1"}),
        ("saliency", {"method": "smoothgrad", "samples": "9", "explain": "neuron", "position": "14"}),
        ("saliency", {"method": "integrated", "fill": "black", "target": "8", "explain": "neuron", "layer": "fc4"}),
        ("guided", {"explain": "neuron", "layer": "relu2"}),
        ("fooling", {"into": "8", "fool_steps": "12"}),
        ("compare", {"methods": "integrated"}),
    ],
)
@pytest.mark.slow
def test_explaining_pages_compute_what_their_snippets_do(page, link, monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 60)
    test = visit(page, **link)
    assert problems(test) == []
    started = workspace._workspaces[test.session_state["owner"]].jobs.values()
    result = next(iter(started)).result
    shown = result[0] if isinstance(result, list | tuple) else explain.attribution(result)
    assert shown.any() and torch.equal(shown, snippet_result(test))


@pytest.mark.parametrize(
    ("page", "link"),
    [
        ("maximise", {"of": "neuron", "layer": "relu2", "variants": "2", "preset": "classic", "use_blur": "False"}),
        ("maximise", {"of": "whole layer", "layer": "conv1", "wobble": "0.5", "seed": "4"}),
        ("dream", {"amplify": "a few", "dream_channels": "1,4", "dream_size": "256", "strength": "2"}),
        ("dream", {"amplify": "a guide", "dream_size": "256", "octaves": "2"}),
        ("inversion", {"inverted": "relu1,fc4", "inversion_tv": "9"}),
        ("style", {"size": "128", "styles": "2", "share_2": "3", "keep_colours": "True", "start": "noise"}),
        ("texture", {"width": "192", "height": "128", "tile": "True", "texture_scale": "0.3"}),
    ],
)
@pytest.mark.slow
def test_making_pages_run_what_their_snippets_do(page, link):
    test, scope = visit(page, **link), {}
    assert problems(test) == []
    shown = next(iter(workspace._workspaces[test.session_state["owner"]].jobs.values())).run
    exec(test.code[0].value.removesuffix("result = run.result()"), scope)
    ours = scope["run"]
    assert (shown.steps, shown.settings) == (ours.steps, ours.settings)
    first, second = ours.advance(), shown.advance()
    assert first.losses == second.losses and torch.equal(first.image, second.image)


@pytest.mark.parametrize("page", ["neighbours", "channel", "mistakes"])
@pytest.mark.slow
def test_collection_snippets_run(page):
    test = visit(page)
    assert problems(test) == [] and any("6 pictures, 2 labels." in caption.value for caption in test.caption)
    results = {str(key): job.result for key, job in workspace._workspaces[test.session_state["owner"]].jobs.items()}

    def last(word):
        return [result for key, result in results.items() if word in key][-1]

    paths, found = last("('gallery'").paths, snippet_result(test)
    if page == "channel":
        assert [(one.index, one.box) for one in found] == [(one.index, one.box) for one in last("top patches")]
    else:
        assert found == [
            paths[n] for n in (last("neighbours")[0] if page == "neighbours" else last("('gallery'").mistakes())
        ]


@pytest.mark.parametrize("option", [{"server.address": "0.0.0.0"}, {"server.allowedHosts": ["lens.example"]}])
def test_a_shared_server_opens_only_the_operators_root(option, monkeypatch, tmp_path):
    options = {"server.address": "127.0.0.1", "server.allowedHosts": ["localhost"]}
    monkeypatch.setattr(st, "get_option", options.get)
    assert access.resolve(f' "{tmp_path}" ') == tmp_path
    options |= option
    with pytest.raises(ValueError, match="CONVLENS_ROOT"):
        access.resolve(str(tmp_path))
    monkeypatch.setenv("CONVLENS_ROOT", str(tmp_path / "root"))
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "link").symlink_to(tmp_path)
    assert access.resolve("cats") == tmp_path / "root" / "cats"
    for typed in ("..", "link", "~", f"{tmp_path}/root2"):
        with pytest.raises(ValueError, match="outside"):
            access.resolve(typed)


def test_a_name_is_no_formula():
    rows = viz.as_csv({"a": ["=1+1", "@a", "-b.jpg", "a=b", -1.5]}).decode("utf-8-sig").split()
    assert rows == ["a", "'=1+1", "'@a", "'-b.jpg", "a=b", "-1.5"]


def test_colours_recompute_nothing_and_the_stride_cannot_pass_the_window(monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 60)
    test = visit("occlusion", window="12", stride="12")
    assert test.slider(key="widget-window").max == 32
    test.slider(key="widget-window").set_value(6).run()
    assert [(slider.value, slider.max) for slider in test.slider if "stride" in slider.key] == [(3, 6)]
    monkeypatch.delattr(viz.Network, "cut")
    test.segmented_control(key="widget-colours").set_value("cool").run()
    assert problems(test) == [] and test.query_params["colours"] in ("cool", ["cool"])


def test_changing_layer_or_channel_runs_no_pass(monkeypatch):
    test = visit("activations", image="coffee")
    monkeypatch.delattr(viz.Network, "cut")
    for layer, channel_count in (("conv1", 6), ("fc4", 84), ("relu2", 16)):
        assert request_layer(test, layer)[0]["shape"][0] == channel_count
    assert get_explorer_data(visit("activations", image="coffee", channel="5"))["selection"]["channel"] == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "link", "classifier_expected"),
    [
        ("style", {"layer": "fc7"}, False),
        ("texture", {}, False),
        ("dream", {}, False),
        ("inversion", {}, False),
        ("maximise", {"of": "channel"}, False),
        ("inversion", {"inverted": "relu1_2,fc7"}, True),
        ("maximise", {}, True),
        ("activations", {}, True),
    ],
)
def test_pages_load_the_classifier_only_if_they_need_it(page, link, classifier_expected, monkeypatch):
    monkeypatch.setattr(models, "is_cached", lambda name: False)
    test = visit(page, model="vgg16", **link)
    assert problems(test) == []
    assert ("fc7" in test.session_state["scene"].model.net.layers) == classifier_expected
    assert ("classifier=False" not in test.code[0].value) == classifier_expected


def test_without_a_network_lenet_stands_in_until_a_retry_works(monkeypatch):
    real, online = models.load, []

    def load(name, progress, trained):
        if name != "lenet5" and not online:
            raise models.DownloadError("No route.")
        return real("lenet5")

    monkeypatch.setattr(networks, "_loading", {})
    monkeypatch.setattr(models, "load", load)
    test = visit("home", model="resnet18")
    assert "LeNet" in headings(test) and "No route" in test.warning[0].value
    online.append(True)
    next(button for button in test.button if button.label == "Try again").click().run()
    assert "ResNet" in headings(test) and not test.warning
    st.cache_resource.clear()  # of results that LeNet gave under ResNet's name
