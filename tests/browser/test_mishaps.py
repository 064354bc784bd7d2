"""What a shared server goes through."""

import contextlib
import re
import resource
import socket
import socketserver
import threading

import pytest
from playwright.sync_api import expect

import viz
from benchmarks.serving import free_port, serve

from .actions import download, settle, upload, wait_for_rerun

pytestmark = pytest.mark.slow

LINK = "style?model=lenet5&size=128&style_steps=20"


def snapshot_of_an_upload(page, address):
    page.goto(f"{address}/{LINK}")
    upload(page, "mine.jpg", viz.encode(viz.sample("flower"), "JPEG"))
    expect(page).to_have_url(re.compile("image=upload"))
    settle(page)
    expect(page.get_by_text("Finished after 20")).to_be_visible()
    page.get_by_label("Style weight").press("End")
    wait_for_rerun(page)
    page.locator(".bar").get_by_text("Snapshot").click()
    expect(page.get_by_alt_text("Snapshot")).to_have_count(2)
    return viz.load_image(download(page, "Download PNG"))


def test_a_killed_server_a_damaged_cache_and_a_full_disk_lose_nothing(browser, tmp_path):
    page, port = browser.new_page(viewport={"width": 1440, "height": 1100}), free_port()
    with serve(port=port, XDG_CACHE_HOME=str(tmp_path)) as address:
        kept, link = snapshot_of_an_upload(page, address), page.url
    (tmp_path / "convlens" / "lenet5-v1.safetensors").write_bytes(b"damaged")
    for folder in tmp_path.glob("convlens/visits-v1/*/*"):
        (folder / "junk").write_bytes(b"\xff half a file")

    with serve(port=port, XDG_CACHE_HOME=str(tmp_path)) as address:
        resource.prlimit(address.process.pid, resource.RLIMIT_FSIZE, (0, 0))  # no file can grow
        page.goto(link)
        expect(page.get_by_role("button", name="mine.jpg", exact=True)).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_text("Finished after 20")).to_be_visible()
        page.get_by_label("Style weight").press("Home")
        wait_for_rerun(page, snapshot_count=2)
        page.get_by_alt_text("Snapshot").first.click()
        wait_for_rerun(page, snapshot_count=3)
        assert viz.psnr(viz.load_image(download(page, "Download PNG")), kept) > 60

        upload(page, "new.jpg", viz.encode(viz.sample("rocket"), "JPEG"))
        expect(page.get_by_role("button", name="new.jpg", exact=True)).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_text("Finished after 20")).to_be_visible()
        page.locator(".bar").get_by_text("Snapshot").click()
        expect(page.get_by_alt_text("Snapshot")).to_have_count(1)
    page.close()


@contextlib.contextmanager
def proxy(port):
    """Serves the app under /lens, which it takes off each request."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as app:
                threading.Thread(target=self.pump, args=(app, self.request), daemon=True).start()
                self.pump(self.request, app)

        def pump(self, source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(2**16):
                    data = re.sub(rb"^(GET|PUT|POST) /(?!lens/)", rb"\1 /outside-the-prefix/", data)
                    sink.sendall(re.sub(rb"^(GET|PUT|POST) /lens/", rb"\1 /", data))
                sink.shutdown(socket.SHUT_WR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/lens"
        server.shutdown()


def test_the_live_canvas_works_behind_a_proxy(page, address):
    with proxy(int(address.rpartition(":")[2])) as outside:
        page.goto(f"{outside}/{LINK}")
        expect(page.get_by_text("Finished after 20")).to_be_visible()
        page.get_by_label("Style weight").press("Home")
        wait_for_rerun(page)


SLOW_LINE = """const listen = WebSocket.prototype.addEventListener;
WebSocket.prototype.addEventListener = function (type, hear, ...rest) {
  const late = (event) => setTimeout(hear, window.lag ?? 0, event);
  return listen.call(this, type, type === "message" ? late : hear, ...rest);
};"""


@pytest.mark.parametrize(
    ("control", "sign"),
    [(".st-key-thumbs-image button", '[aria-pressed=true] > img[alt="Cat"]'),
     (".st-key-camera-image button", "[role=dialog]")],
    ids=["one that chooses", "one that does not"],
)  # fmt: skip
def test_a_click_on_a_page_that_is_out_of_date_does_not_undo_the_one_before(page, address, control, sign):
    """The second click's rerun brings the old layer along, in the address."""
    page.add_init_script(SLOW_LINE)
    page.goto(f"{address}/activations?layer=layer2")
    settle(page)
    page.evaluate("window.lag = 4000")
    page.locator('g[aria-label="fc"]').click()
    page.wait_for_timeout(2000)
    page.locator(control).first.click()
    page.wait_for_timeout(6000)
    expect(page.locator(sign)).to_be_visible()
    settle(page)
    expect(page.locator("select[aria-label=Layer]")).to_have_value("fc", timeout=5000)


def test_a_click_on_a_component_that_is_gone_shows_no_error(page, address):
    page.add_init_script(SLOW_LINE)
    page.goto(f"{address}/fast?model=lenet5&do=train+your+own&beside=False")
    expect(page.get_by_role("button", name="Start training", disabled=False)).to_be_visible()
    settle(page)
    page.evaluate("window.lag = 4000")
    page.get_by_role("radio", name="Paint", exact=True).click()
    page.wait_for_timeout(2000)
    page.locator(".st-key-thumbs-style button").first.click()
    page.wait_for_timeout(6000)
    expect(page.get_by_role("combobox", name="Trained style")).to_be_visible(timeout=30_000)
