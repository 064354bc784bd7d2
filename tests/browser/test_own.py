import copy
import re

import pytest
import timm
import torch
import torchvision
from playwright.sync_api import expect
from torch import nn
from torchvision import transforms

import viz
from benchmarks.serving import serve

from ..conftest import ROOT
from ..test_candidate_scores import save_head_without_activation
from .actions import go, settle, upload

pytestmark = pytest.mark.slow


def enter_text(page, label, text):
    page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.keyboard.press("Enter")
    page.wait_for_timeout(300)
    settle(page)


def select_option(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    expect(page.get_by_role("combobox", name=label)).to_have_value(option)
    settle(page)


def split(tmp_path):
    """Five classes of photos if they are at hand, else of the samples' crops. Returns two folders."""
    source = ROOT.parent / "shared" / "data" / "labelled"
    source = source if source.is_dir() else viz.sample_folder("crops")
    for folder in sorted(path for path in source.iterdir() if path.is_dir())[:5]:
        for n, file in enumerate(sorted(folder.iterdir())[:16]):
            (target := tmp_path / ("train" if n < 6 else "val") / folder.name).mkdir(parents=True, exist_ok=True)
            (target / file.name).write_bytes(file.read_bytes())
    wrong = sorted((tmp_path / "val").glob("*/*"))
    wrong[0].rename(wrong[-1].parent / wrong[0].name)  # so that there is a mistake, however good the head
    return tmp_path / "train", tmp_path / "val"


def test_a_fine_tuned_head_keeps_its_accuracy_and_explains_a_mistake(visitor, address, pretrained, tmp_path):
    train, val = split(tmp_path)
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([transforms.Resize((128, 128)), transforms.ToTensor(), normalise])
    model = torchvision.models.resnet18().eval().requires_grad_(False)
    model.load_state_dict(copy.deepcopy(pretrained("resnet18")[0].state_dict()))
    model.fc = nn.Identity()

    def features(folder):
        images, labels = zip(*torchvision.datasets.ImageFolder(folder, prepare), strict=True)
        return model(torch.stack(images)), torch.tensor(labels)

    (inputs, labels), (unseen, answers) = features(train), features(val)
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(512, 5))
    optimizer = torch.optim.Adam(model.fc.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.fc(inputs), labels).backward()
        optimizer.step()
    right = model.fc.eval()(unseen).argmax(1) == answers
    assert 0.5 < right.float().mean() < 1
    path = tmp_path / "<b>*best*.pt"
    torch.save({"model": nn.DataParallel(model).state_dict(), "optimizer": optimizer.state_dict()}, path)

    page = visitor()
    page.goto(f"{address}/own?collection=folder")
    settle(page)
    page.get_by_test_id("stMain").locator("input[type=file]").set_input_files(path)
    expect(page.get_by_text(re.compile(r"\*best\*.pt: torchvision/resnet18 · .* · 5 classes"))).to_be_visible()
    for name, text in (("Folder", str(val)), ("Size, in pixels", "128")):
        enter_text(page, name, text)
    expect(page.get_by_text("crop the center 128 × 128 px")).to_be_visible()
    select_option(page, "Aspect ratio", "Stretch")
    expect(page.get_by_text("stretch to 128 × 128 px (bilinear); subtract")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Use the collection's folders").first.click()
    expect(page.locator(".classes li").first).not_to_contain_text(re.compile(r"class \d"))

    go(page, "Mistakes")
    expect(
        page.get_by_role("heading", name=f"{right.float().mean():.1%} right, {(~right).sum()} mistake")
    ).to_be_visible()
    page.locator("figure button").first.click()
    expect(page.get_by_role("heading", name=re.compile("Grad-CAM for .* rather than"))).to_be_visible()
    expect(page.get_by_role("button", name="Map (PNG)")).to_be_visible()

    stranger = visitor()
    stranger.goto(f"{address}/?{page.url.partition('?')[2]}")
    expect(stranger.get_by_role("heading", name="ResNet-18 sees")).to_be_visible()


def test_a_file_names_the_classes_of_a_multi_label_model(page, address, tmp_path):
    model = torchvision.models.resnet18(num_classes=3).eval().requires_grad_(False)
    model.fc.weight.zero_(), model.fc.bias.copy_(torch.tensor([0.8, 0.9, 0.1]).logit())
    torch.save(model.state_dict(), tmp_path / "tags.pt")
    page.goto(f"{address}/own")
    page.get_by_label("Or its path").fill(str(tmp_path / "tags.pt"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("3 classes")).to_be_visible()
    upload(page, "names.txt", "\ufeffcup\r\n\r\n<b>чай</b>\r\n=spoon\r\n".encode(), picker=2)
    expect(page.locator(".classes li").first).to_contain_text("<b>чай</b>")
    select_option(page, "Trained for", "Any number of classes")
    expect(page.locator(".classes li")).to_have_text(["<b>чай</b>90.0%", "cup80.0%", "=spoon10.0%"])


def test_the_input_and_output_settings_of_a_one_output_model(page, address, tmp_path):
    model = timm.create_model("test_resnet", num_classes=1).requires_grad_(False)
    model.fc.weight.zero_()
    model.fc.bias.fill_(41.5)
    torch.save({"model": model.state_dict(), "arch": "test_resnet", "img_size": 96}, tmp_path / "age.pt")
    page.goto(f"{address}/own")
    enter_text(page, "Or its path", str(tmp_path / "age.pt"))
    expect(page.get_by_text("the checkpoint's metadata for input_size, and otherwise timm's")).to_be_visible()

    enter_text(page, "Size, in pixels", "64 x 128")
    enter_text(page, "Resize first to", "72x144")
    select_option(page, "Interpolation", "lanczos")
    enter_text(page, "Mean", "51, 102, 153")
    expect(page.get_by_role("textbox", name="Standard deviation")).to_have_value("127.5, 127.5, 127.5")
    enter_text(page, "Standard deviation", "63.75")
    description = "cover 72 × 144 px (lanczos); crop the center 64 × 128 px; subtract 0.2, 0.4, 0.6; divide by 0.25."
    expect(page.get_by_text(description)).to_be_visible()

    select_option(page, "Trained for", "Regression")
    expect(page.get_by_text(re.compile(r"regression model.* 41\.5"))).to_be_visible()
    select_option(page, "Trained for", "One of two classes")
    expect(page.locator(".classes li").first).to_contain_text("positive")


def test_a_backbone_opens_without_classes(page, address, tmp_path):
    torch.save(timm.create_model("test_convnext", num_classes=0).state_dict(), tmp_path / "backbone.pt")
    page.goto(f"{address}/own")
    enter_text(page, "Or its path", str(tmp_path / "backbone.pt"))
    expect(page.get_by_role("combobox", name="Trained for")).to_have_value("An embedding")
    expect(page.get_by_text("an embedding of 64 values")).to_be_visible()


def test_a_labeled_collection_selects_the_architecture(page, address, tmp_path):
    path, directory = save_head_without_activation(tmp_path)
    page.goto(f"{address}/own?collection=folder")
    enter_text(page, "Or its path", str(path))
    expect(page.get_by_text("Which did you train?")).to_be_visible()
    enter_text(page, "Folder", str(directory))
    expect(page.get_by_text(re.compile(r"model\.pt: test_resnet\+no_activation"))).to_be_visible()
    expect(page.get_by_text("On 60 labeled images from the collection. The first is clearly the best.")).to_be_visible()
    select_option(page, "Architecture", "test_resnet+tanh")
    expect(page.get_by_text(re.compile(r"model\.pt: test_resnet\+tanh"))).to_be_visible()


def test_a_pickled_module_is_refused_with_the_line_to_resave_it(page, address, tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "whole.pt")
    page.goto(f"{address}/own?model=resnet18.a1_in1k")
    expect(page.get_by_role("button", name="Fetch resnet18.a1_in1k")).to_be_visible()
    page.get_by_label("Or its path").fill(str(tmp_path / "whole.pt"))
    page.keyboard.press("Enter")
    expect(page.get_by_text('weights_only=False).state_dict(), "weights.pt")')).to_be_visible()


def test_the_command_line_names_a_function_whose_file_has_its_own_models(page, tmp_path):
    (tmp_path / "models.py").write_text(
        "from torch import nn\n"
        "def net(): return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3600, 2))\n"
    )
    (tmp_path / "mine.py").write_text("import models\ndef make(): return models.net(), {'size': 32}\n")
    with serve("--", "--model", f"{tmp_path}/mine.py:make") as address:
        page.goto(f"{address}/architecture")
        expect(page.get_by_role("heading", name="7,314 parameters")).to_be_visible()
