import pytest
from playwright.sync_api import expect

from benchmarks.serving import serve

expect.set_options(timeout=150_000)


@pytest.fixture(scope="session")
def address(browser, pretrained):
    for name in ("resnet18", "vgg16"):
        pretrained(name)
    with serve() as address:
        yield address


@pytest.fixture
def visitor(browser):
    """Each call gives a page in a browser with its own cookies. No script may fail or leave this machine."""
    contexts, faults = [], []

    def new():
        contexts.append(browser.new_context(viewport={"width": 1440, "height": 1100}))
        page = contexts[-1].new_page()
        page.set_default_timeout(150_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(("http://127.0.0.1", "data:", "blob:")) or faults.append(r.url))
        return page

    yield new
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(visitor):
    return visitor()
