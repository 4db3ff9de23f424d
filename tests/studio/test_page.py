"""The real command, driven by headless Chromium."""

import io
import re
import shutil
import signal

import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect
RUN_NAME = "<b>sögan & co"


@pytest.fixture(scope="module")
def run(tiny_run, tmp_path_factory):
    return shutil.copytree(tiny_run, tmp_path_factory.mktemp("studio") / RUN_NAME)


@pytest.fixture(scope="module")
def address(browser, spawn, run):
    process = spawn("studio", run, "--port=0")
    try:
        yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == f"Drawing from step 6 of {run}\n"
    finally:
        process.kill()


@pytest.fixture
def page(browser, address):
    """The loaded page, which must end with no script error, no breach of its policy and no outside request."""
    expect.set_options(timeout=60_000)
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "status of 400" in message.text or faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or faults.append(sent.url))
    page.goto(address)
    expect(page.locator("#cloth")).to_have_attribute("aria-busy", "false")
    yield page
    page.close()
    assert faults == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)


def test_from_gallery_to_print_by_keyboard_alone(page, run):
    expect(page.locator("#model")).to_have_text(f"{RUN_NAME} · step 6 · 32 px · p4m")
    chosen = page.locator("#chosen")
    press(page, "n", "ArrowRight", "ArrowDown")
    expect(chosen).to_have_text("Seed 21")
    expect(page.get_by_role("button", name="Seed 21")).to_be_focused()
    press(page, "b", "ArrowRight", "Enter", "End")
    expect(chosen).to_have_text("Seeds 21 and 22, 100%")
    press(page, "m", "ArrowRight", "f")
    expect(page.get_by_role("radio", name="Alike")).to_be_checked()
    expect(page.locator("#favourite")).to_have_attribute("aria-pressed", "true")
    assert [path.name[:-21] for path in (run / "favourites").iterdir()] == ["seed0021-seed0022-blend1000-vary001"]

    press(page, "l", "p", "d")
    press(page, "ControlOrMeta+a", "5", "Tab", "3", "Tab", *"100", "Tab")
    with page.expect_download() as download:
        press(page, "Enter")
    with Image.open(download.value.path()) as printed:
        assert printed.size == (197, 118)
        assert '"layout":"half-drop"' in printed.tag_v2[270] and "#24160e" in printed.tag_v2[270]

    page.reload()
    expect(chosen).to_have_text("Seed 16")
    page.get_by_role("radio", name="Favourites").check()
    expect(page.locator(".tile.kept")).to_have_count(1)


def test_the_preview_follows_layout_scale_and_inks(page):
    def unit_width():
        return float(page.locator("#cloth").evaluate("cloth => parseFloat(cloth.style.backgroundSize)"))

    cloth = page.locator("#cloth").bounding_box()["width"]
    assert unit_width() == pytest.approx(cloth * 10 / 60, abs=1)
    page.get_by_role("slider", name="Tile size").fill("20")
    page.get_by_role("radio", name="Mirror").check()
    page.get_by_role("radio", name="Ink", exact=True).check()
    expect(page.get_by_label("Ink 2")).to_have_value("#f6f3ec")
    assert unit_width() == pytest.approx(2 * cloth * 20 / 60, abs=2)
    page.get_by_label("Ink 1").fill("#00ff00")
    press(page, "Shift")
    shown = Image.open(io.BytesIO(page.locator("#cloth").screenshot())).convert("RGB")
    assert (0, 255, 0) in [colour for _, colour in shown.getcolors(10**6)]


def test_at_phone_width_everything_fits_and_refusals_are_shown(page):
    page.set_viewport_size({"width": 340, "height": 680})
    boxes = page.locator("main :is(button, input):visible").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect())"
    )
    assert len(boxes) > 40
    assert [
        box for box in boxes if box["left"] < 0 or box["right"] > 340 or min(box["width"], box["height"]) < 24
    ] == []
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.get_by_role("radio", name="Rose").check()
    expect(page.locator("#cloth")).to_be_in_viewport()
    page.get_by_role("button", name="Download").click()
    page.get_by_label("Length, cm").fill("900000")
    page.get_by_role("button", name="Cloth, PNG").click()
    expect(page.locator("#progress")).to_contain_text("lower the size")
