"""On a GPU, half precision and graph replay give what eager float32 gives. docs/speed.md states these tolerances."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import viz
from viz.synthesis import fast, run, tiles

from .networks import error
from .test_loop import descent_on

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]

PHOTO, PAINTING = viz.resize(viz.sample("coffee"), (160, 237)), viz.sample("woodcut")
UNITS = [viz.Unit("layer3", 5), viz.Unit("layer3", 9), viz.Unit("layer1", 2, (20, 30)), 107]
RUNS = {
    "style": ("vgg16", lambda net: viz.stylize(net, PHOTO, PAINTING, 237, steps=150)),
    "painterly": ("vgg16", lambda net: viz.stylize(net, PHOTO, PAINTING, 237, look="painterly", steps=150)),
    "masked": (
        "vgg16",
        lambda net: viz.stylize(net, PHOTO, PAINTING, 237, keep_colours=True, mask=PHOTO[0].round(), steps=150),
    ),
    "texture": ("vgg16", lambda net: viz.texture(net, PHOTO, 128, tile=True, steps=150)),
    "inversion": ("vgg16", lambda net: viz.invert(net, PHOTO, "relu3_3", steps=100)),
    "deep inversion": ("resnet18", lambda net: viz.invert(net, PHOTO, "layer4", steps=150)),
    "dream": ("vgg16", lambda net: viz.dream(net, PHOTO)),
    "guided dream": ("resnet18", lambda net: viz.dream(net, PHOTO, "layer2", guide=PAINTING)),
    "modern": ("resnet18", lambda net: viz.maximize(net, UNITS, variants=2, steps=100)),
    "classic": ("resnet18", lambda net: viz.maximize(net, UNITS, preset=viz.Classic(), steps=100)),
    "fool": ("resnet18", lambda net: viz.fool(net, net.prepare(PHOTO), 7)),
}
MAPS = {
    "gradient": viz.saliency,
    "smoothgrad": viz.smoothgrad,
    "integrated": lambda net, x, k: viz.integrated_gradients(net, x, k).attribution,
    "grad_cam": viz.grad_cam,
    "guided": viz.guided_backprop,
    "deconvnet": viz.deconvnet,
    "occlusion": lambda net, x, k: viz.occlusion(net, x, k, 64, 32),
}
MAP_TOLERANCE = 0.02
LOSS_TOLERANCE = 0.1
DEEP_INVERSION_LOSS_TOLERANCE = 0.15


@pytest.fixture(scope="module")
def on(pretrained):
    return functools.cache(lambda name, device="cuda": viz.Network(pretrained(name)[0], device=device))


@pytest.fixture
def eagerly(monkeypatch):
    """Finishes a run in float32, on the network as it is, with no graph."""

    def finish(job):
        with monkeypatch.context() as patch:
            patch.setattr(run, "descent_tunings", lambda device: [()])
            patch.setattr(fast, "cuda_graph", None)
            job.result()
        return job

    return finish


def started(on, name):
    model, recipe = RUNS[name]
    return recipe(on(model))


def excess(job, plain):
    """How much higher the loss of `job`'s picture is than that of `plain`'s, both judged by the plain objective."""

    def loss(image):
        descent = plain._stepper.descent
        descent.paint = lambda parameters: image.to(parameters.device).view_as(parameters) + parameters
        return float(descent.evaluate(descent.cuts, torch.zeros_like(descent.parameters))[2])

    return (loss(job.image) - loss(plain.image)) / max(abs(loss(plain.image)), 0.01)


@pytest.mark.parametrize("model", ["resnet18", "vgg16"])
@pytest.mark.parametrize("method", MAPS)
def test_maps_are_the_cpus(on, model, method):
    explain, net = MAPS[method], on(model)
    x = net.prepare(PHOTO)
    k = int(net.logits(x[None]).argmax())
    assert error(explain(net, x, k), explain(on(model, "cpu"), x, k)) < MAP_TOLERANCE


@pytest.mark.parametrize("name", RUNS)
def test_a_replayed_run_in_half_precision_descends_as_far(on, eagerly, caplog, name):
    job = started(on, name)
    job.result()
    assert job._stepper._replay is not None and not caplog.text and job.problem is None
    tolerance = DEEP_INVERSION_LOSS_TOLERANCE if name == "deep inversion" else LOSS_TOLERANCE
    assert excess(job, eagerly(started(on, name))) < tolerance


@pytest.mark.parametrize("model", ["resnet18", "vgg16"])
@pytest.mark.parametrize("method", ["gradient", "grad_cam", "guided", "deconvnet", "occlusion"])
def test_replayed_maps_match_the_cpu_on_new_images(on, caplog, model, method):
    net = on(model)
    net.make_room()
    target = viz.Contrast(967, 281)
    for name in ("coffee", "cat", "rocket", "temple"):
        x = net.prepare(viz.sample(name))
        assert error(MAPS[method](net, x, target), MAPS[method](on(model, "cpu"), x, target)) < MAP_TOLERANCE
    assert [entry._replay is not None for entry in net.graph_cache._entries.values()] == [True]
    assert not caplog.text


@pytest.mark.parametrize("optimizer", [viz.Adam(), viz.LBFGS()])
def test_a_graph_takes_the_eager_steps(on, optimizer):
    steppers = [fast.Stepper(descent_on(on("vgg16"), optimizer), capture) for capture in (None, fast.cuda_graph)]
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for stepper in steppers:
            for _ in range(20):
                stepper()
    assert steppers[1]._replay is not None
    assert error(steppers[1].descent.image, steppers[0].descent.image) < 1e-5


def test_two_runs_go_at_once_beside_other_work(on, eagerly, caplog):
    names, net = ["style", "modern", "painterly", "dream", "inversion", "classic"], on("resnet18")
    jobs, x = [started(on, name) for name in names], net.prepare(PHOTO)
    expected = viz.saliency(net, x, 7)
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(job.result) for job in jobs]
        while not all(result.done() for result in results):
            assert max(error(viz.saliency(net, x, 7), expected) for _ in range(8)) < 1e-3
            net.make_room()
    assert not caplog.text and not any(result.exception() for result in results)
    for name, job in zip(names, jobs, strict=True):
        assert job._stepper._replay is not None
        assert excess(job, eagerly(started(on, name))) < LOSS_TOLERANCE


def test_a_term_that_reads_a_value_back_runs_eagerly_and_harms_no_later_run(on, caplog):
    nosy = viz.Term("nosy", ["input"], lambda x: (x[0] - 0.2).square().mean() * (1 + 0 * x[0].mean().item()))
    assert viz.optimize(on("resnet18"), PHOTO, [nosy]).result().mean() == pytest.approx(0.2, abs=0.01)
    assert "eagerly" in caplog.text
    job = viz.dream(on("resnet18"), PHOTO)
    assert error(job.result(), PHOTO) > 0.01 and job._stepper._replay is not None
    assert torch.rand(1000, device="cuda").mean().item() == pytest.approx(0.5, abs=0.1)
    del job
    spare = torch.empty(2**30, dtype=torch.uint8, device="cuda")
    held = torch.cuda.memory_reserved()
    del spare
    viz.return_memory()
    assert torch.cuda.memory_reserved() <= held - 2**30


def test_tiles_descend_as_far_as_the_whole_picture(on, eagerly, monkeypatch, caplog):
    photo = viz.resize(viz.sample("coffee"), (900, 1300))
    whole = eagerly(viz.stylize(on("vgg16"), photo, PAINTING, 1300, steps=40))
    monkeypatch.setitem(tiles.WHOLE_SIDE, "cuda", 800)
    job = viz.stylize(on("vgg16"), photo, PAINTING, 1300, steps=40)
    job.result()
    assert job._stepper.descent.plan.tiled and not caplog.text
    assert excess(job, whole) < LOSS_TOLERANCE


def test_an_index_is_the_cpus(on, tmp_path):
    ours, plain = (
        viz.index_folder(on("resnet18", device), viz.sample_folder("crops"), cache=tmp_path / device)
        for device in ("cuda", "cpu")
    )
    assert error(ours.features, plain.features) < MAP_TOLERANCE


def test_a_painter_learns_and_paints_as_on_the_cpu(on, tmp_path):
    training = viz.train_style(on("vgg16"), PAINTING, viz.sample_folder("crops"), steps=150)
    training.result()
    painted = training.painter.paint(PHOTO)
    before, after = (viz.style_loss(on("vgg16"), training.painter, image, PHOTO) for image in (PHOTO, painted))
    assert after < 0.7 * before
    assert error(painted, viz.load_painter(training.painter.save(tmp_path / "style")).paint(PHOTO)) < MAP_TOLERANCE
