from playwright.sync_api import expect


def settle(page):
    """Until the page's script has run to its end."""
    expect(page.get_by_text("Do this in Python")).to_be_visible()
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_visible()


def upload(page, name, data, picker=0):
    settle(page)
    page.locator("input[type=file]").nth(picker).set_input_files(
        {"name": name, "mimeType": "image/jpeg", "buffer": data}
    )


def go(page, title):
    """By way of the home page's card."""
    page.get_by_role("link", name="Home").click()
    page.locator('[class*="st-key-card-"]').filter(has_text=title).click()
    expect(page.get_by_role("heading", name=title, level=1)).to_be_visible()
    settle(page)


def download(page, label):
    settle(page)
    with page.expect_download() as started:
        page.get_by_role("button", name=label).first.click()
    return started.value.path()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def wait_for_rerun(page, snapshot_count=1):
    """Wait until a change of settings has made a snapshot of the previous result, and the run has finished again."""
    expect(page.get_by_alt_text("Snapshot")).to_have_count(snapshot_count)
    expect(page.locator(".status").first).to_contain_text("Finished")
