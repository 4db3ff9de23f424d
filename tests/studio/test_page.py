"""The page, driven by headless Chromium as a designer would use it."""

import base64
import io
import re
import zipfile

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.runs import sampling

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def page(browser, address):
    """The loaded page, which must end with no script error, no breach of its policy and no outside request."""
    expect.set_options(timeout=30_000)
    page, faults = browser.new_page(viewport={"width": 900, "height": 640}, reduced_motion="reduce"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Failed to load resource" in message.text or faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((address, "blob:")) or faults.append(sent.url))
    page.goto(f"{address}#size=5x4cm&dpi=100")
    rest(page)
    yield page
    page.close()
    assert faults == []


def rest(page):
    page.evaluate("""async () => {
        do await new Promise((go) => setTimeout(go, 15)); while (document.querySelector("[aria-busy=true]"));
    }""")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        rest(page)


def enter(page, label, text):
    page.get_by_label(label).locator("visible=true").fill(text)
    press(page, "Tab")


def pick(page, name):
    page.get_by_role("radio", name=name).first.check()
    rest(page)


def canvas(page, name="cloth"):
    rest(page)
    data = page.evaluate(f"document.getElementById('{name}').toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(data.split(",")[1]))))


def seen(page):
    """All that the page shows of the work."""
    rest(page)
    texts = page.evaluate("""[
        document.getElementById("chosen").textContent,
        ...[...document.querySelectorAll(".tile")].map((tile) => [tile.title, tile.ariaCurrent]),
        ...[...document.querySelectorAll("input:not([type=file])")].map((input) => [input.value, input.checked]),
    ]""")
    return texts, canvas(page).tobytes()


def inks(page):
    return page.locator("#inks [type=text]").evaluate_all("all => all.map((field) => field.value)")


def download(page):
    with page.expect_download() as saved:
        page.locator("#save").click()
    return saved.value


def test_back_forward_reload_and_a_restart_lose_nothing(page, restart, model):
    page.get_by_role("slider", name="Variety").fill("0.7")
    page.locator(".tile").first.focus()
    rest(page)
    press(page, "n", "ArrowRight", "ArrowRight", "b", "ArrowRight", "Enter", "ArrowLeft", "l", "p")
    enter(page, "Hex of ink 1", "0f0")
    blended = seen(page)
    assert blended[0][0].startswith("Seed 18 at 0.7 to seed 19 at 0.7, 93% · Colourway")
    page.get_by_role("button", name="More like this").click()
    press(page, "Shift", "End")
    first = seen(page)
    press(page, "m")
    second = seen(page)
    assert first[0] != second[0]
    restart(model)
    for step, expected in (("go_back", first), ("go_forward", second), ("reload", second)):
        getattr(page, step)()
        assert seen(page) == expected, step
    page.evaluate("history.go(-3)")
    expect(page.locator("#chosen")).to_have_text(blended[0][0])
    assert seen(page) == blended


def test_a_tile_stays_the_same_when_the_studio_restarts_on_a_later_step(page, restart, tiny_run, model):
    restart(sampling.load(tiny_run, 3))
    page.goto(page.url.split("#")[0])
    rest(page)
    press(page, "ArrowRight")
    before = canvas(page)
    restart(model)
    page.reload()
    expect(page.locator("#chosen")).to_have_text("Seed 1 · step 3")
    expect(page.locator("#model")).to_have_text("run · step 6 · p4m")
    assert np.array_equal(canvas(page), before)


def test_colourways_are_kept_and_removing_or_replacing_can_be_undone(page, folder):
    press(page, "f", "p", "f")
    expect(page.locator("#count")).to_have_text("2")
    enter(page, "Hex of ink 1", "#00FF00")
    mine, cloth = inks(page), canvas(page)
    pick(page, "Its own")
    assert inks(page) == []
    page.get_by_role("button", name="Undo").click()
    assert np.array_equal(canvas(page), cloth) and inks(page) == mine

    pick(page, "Favourites")
    expect(page.locator("#folder")).to_have_text(str(folder))
    page.get_by_role("button", name=re.compile("Sogan")).click()
    kept = {path: path.read_bytes() for path in folder.glob("*.png")}
    press(page, "f")
    expect(page.locator(".tile")).to_have_count(1)
    press(page, "u")
    expect(page.locator(".tile")).to_have_count(2)
    assert {path: path.read_bytes() for path in folder.glob("*.png")} == kept
    press(page, "m", "End")
    expect(page.locator("#chosen")).to_contain_text("Seed 0, variation 15 · Sogan")


def test_one_ink_changes_alone_and_the_inks_shown_are_the_inks_printed(page):
    page.get_by_role("slider", name="Inks").fill("7")
    rest(page)
    before = inks(page)
    press(page, "d")
    first = download(page)
    press(page, "Escape")
    enter(page, "Hex of ink 2", "ff00fe")
    enter(page, "Hex of ink 1", "teal?")
    expect(page.get_by_role("alert")).to_contain_text("isn't a hex colour")
    assert inks(page) == [before[0], "#ff00fe", *before[2:]]
    page.locator("#download").click()
    second = download(page)
    old, new = (images.read(each.path()) for each in (first, second))
    assert {f"#{colour.tobytes().hex()}" for colour in np.unique(old.reshape(-1, 3), axis=0)} == {*before}
    was = (old == list(bytes.fromhex(before[1][1:]))).all(axis=2, keepdims=True)
    assert np.array_equal(new, np.where(was, [255, 0, 254], old))
    assert first.suggested_filename != second.suggested_filename


def test_typed_sizes_are_read_as_the_command_line_reads_them(page):
    press(page, "d")
    page.keyboard.type("9x9")  # over the selected value
    summary = page.locator("#summary")
    expect(summary).to_contain_text("9×9 cm, 354×354 px")
    for text, said in (
        ('1,25 m x 36"', "1.25×0.914 m"),
        ("950mm x 1yd", "950×914 mm"),
        ("1,5 m", "Can't read the size"),
    ):
        enter(page, "Width × length", text)
        expect(summary).to_contain_text(said)
    page.locator("#save").click()
    rest(page)
    expect(page.locator("#notices p")).to_have_count(0)
    pick(page, "One repeat")
    enter(page, "DPI", "")
    expect(summary).to_have_text("DPI needs a whole number, such as 300.")
    press(page, "Escape", "l")
    enter(page, re.compile("^Tile size$"), "2 in")
    page.locator("#download").click()
    page.get_by_label("DPI").fill("50")
    assert Image.open(download(page).path()).size == (200, 100)


def test_a_failed_or_slow_request_leaves_the_page_as_it_was(page):
    before = seen(page)
    for stopped in ("view/**", "setup"):
        page.route(f"**/api/{stopped}", lambda route: route.abort())
    press(page, "ArrowRight")
    page.route("**/api/show", lambda route: route.abort())
    press(page, "n", "l")
    expect(page.get_by_role("alert")).to_contain_text("Start it again")
    assert seen(page) == before
    page.unroute_all()

    held = []
    page.route("**/api/show", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/show"):
        page.keyboard.type("nnn")
    expect(page.get_by_label("From seed")).to_have_value("0")
    held[0].continue_()
    rest(page)
    expect(page.get_by_label("From seed")).to_have_value("16")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_keys_act_on_the_ringed_tile_and_blending_can_turn_pages(page, folder):
    press(page, "ArrowDown", "f", "n", "f")
    expect(page.get_by_role("button", name="Seed 20, a favourite")).to_be_focused()
    assert sorted(path.name[:8] for path in folder.iterdir()) == ["seed0004", "seed0020"]
    press(page, "b")
    page.get_by_role("button", name="Previous tiles").click()
    page.get_by_role("button", name="Seed 4, a favourite").click()
    expect(page.get_by_role("radio", name="Blend")).to_be_checked()
    press(page, "End")
    expect(page.locator("#chosen")).to_have_text("Seed 4")
    expect(page.locator("#favourite")).to_have_attribute("aria-pressed", "true")


def test_a_key_acts_on_the_tile_it_was_pressed_on_and_a_double_click_acts_once(page, folder):
    press(page, "ArrowRight", "ArrowRight", "f", "Home")
    held = []
    page.route("**/api/show", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/show"):
        for key in ("ArrowRight", "f", "ArrowRight"):
            page.keyboard.press(key)
    held[0].continue_()
    expect(page.locator("#count")).to_have_text("2")
    press(page, "ArrowRight")
    page.locator("#favourite").dblclick()
    expect(page.locator("#count")).to_have_text("3")
    press(page, "d")
    with page.expect_download():
        page.locator("#save").dblclick()
    expect(page.locator("#notices p")).to_have_count(1)
    assert sorted(path.name[:8] for path in folder.iterdir()) == ["seed0001", "seed0002", "seed0003"]
    assert not page.locator(".tile img").first.evaluate("image => image.draggable")

    press(page, "Escape")
    pick(page, "Favourites")
    page.get_by_role("button", name="Seed 1, a favourite").click()
    press(page, "f")
    expect(page.locator(".tile")).to_have_count(2)
    press(page, "ArrowRight")
    expect(page.locator("#chosen")).to_have_text("Seed 2")


def test_typed_inks_outlast_the_slider_and_an_edit_and_set_no_count(page):
    pick(page, "Delft")
    enter(page, "Hex of ink 2", "ff00fe")
    typed = inks(page)
    assert len(typed) > 2 and "colours=" not in page.url
    page.get_by_role("slider", name="Inks").fill("2")
    rest(page)
    enter(page, "Hex of ink 2", "00ff00")
    assert inks(page) == [typed[0], "#00ff00"]
    page.get_by_role("slider", name="Inks").fill(str(len(typed)))
    rest(page)
    assert inks(page) == [*typed[:-1], "#00ff00"]


def test_an_own_image_shows_its_white_ink_its_seam_and_why_it_cannot_blend(page):
    motif = np.dstack([255 * np.tri(16, dtype=np.uint8)] * 4)
    page.locator("#image").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": images.encode_png(motif)}
    )
    expect(page.locator("#chosen")).to_have_text("a")
    assert (canvas(page)[..., 0] > 240).mean() == pytest.approx(0.53, abs=0.1)
    press(page, "b")
    expect(page.get_by_role("alert")).to_contain_text("didn't draw that picture")
    expect(page.locator("#partner")).to_be_hidden()
    press(page, "d")
    pick(page, "One repeat")
    expect(page.locator("#meeting")).to_contain_text("Block shows a seam")


def test_the_page_recovers_by_itself_from_an_outage_and_from_a_parent_that_has_gone(page, folder):
    press(page, "f")
    pick(page, "Favourites")
    page.locator(".tile").click()
    press(page, "m", "End")
    next(folder.glob("*.png")).unlink()
    press(page, "l")
    expect(page.get_by_role("alert")).to_contain_text("no longer in")
    expect(page.get_by_role("radio", name="Half-drop")).to_be_checked()
    page.route("**/api/show", lambda route: route.abort(), times=1)
    press(page, "n")
    expect(page.get_by_role("alert")).to_contain_text("isn't answering")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_every_download_is_made_or_reported_even_after_the_dialog_closes(page):
    held = []
    page.route("**/api/download", lambda route: held.append(route), times=1)
    press(page, "d")
    with page.expect_request("**/api/download"):
        press(page, "Enter")
    pick(page, "Films")  # of a shaded tile
    shown = re.findall("#([0-9a-f]{6})", page.locator("#sheets").inner_text())
    page.locator("#save").click()
    expect(page.locator(".busy")).to_have_count(2)
    press(page, "Escape")
    with page.expect_download() as saved:
        held[0].abort()
    assert [name[-10:-4] for name in zipfile.ZipFile(saved.value.path()).namelist()[1:]] == shown != []
    failed, done = page.locator("#notices .problem"), page.locator("#notices .done")
    expect(failed).to_contain_text("Couldn't make Seed 0")
    expect(failed).to_be_in_viewport()
    expect(done).not_to_have_css("color", failed.evaluate("notice => getComputedStyle(notice).color"))


def test_an_own_image_is_sharp_at_any_zoom_and_turns_with_the_angle(page):
    def crossings(line):
        return np.count_nonzero(np.diff(line[:, 0] > 127))

    stripes = np.repeat([[0] * 8 + [255] * 8], 16, axis=0).astype(np.uint8)
    image = {"name": "<i>lurik.png", "mimeType": "image/png", "buffer": images.encode_png(np.dstack([stripes] * 3))}
    page.locator("#image").set_input_files([{"name": "a.png", "mimeType": "image/png", "buffer": b"8BPS"}, image])
    expect(page.locator("#chosen")).to_have_text("_i_lurik")
    expect(page.get_by_role("alert")).to_contain_text("Can't read a.png: it is a Photoshop file")
    cloth = canvas(page)
    assert (crossings(cloth[9]), crossings(cloth[:, 9])) == (5, 0)  # three tiles in 30 cm
    page.locator("#cloth").hover()
    page.mouse.wheel(0, -4000)
    expect(page.locator("#ruler span")).not_to_have_count(7)
    expect(page).to_have_url(re.compile("zoom=1"))
    close = canvas(page)[9]
    assert crossings(close) == 1 and np.count_nonzero(close[:, 0] % 255) <= 2
    page.reload()
    enter(page, "Angle, °", "90")
    for _ in range(9):
        page.get_by_role("button", name="Zoom out").first.click()
    cloth = canvas(page)
    assert crossings(cloth[9]) == 0 < crossings(cloth[:, 9])


def test_at_320_px_everything_fits_and_has_its_words(page):
    def misfits(selector):
        return page.locator(f"{selector}:visible").evaluate_all("""all => all.filter((each) => {
            const { left, right, width, height } = each.getBoundingClientRect();
            const cut = each.tagName !== "INPUT" && each.scrollWidth > each.clientWidth + 1;
            return left < 0 || right > 320 || cut || (each.matches("button, input") && Math.min(width, height) < 24);
        }).map((each) => each.outerHTML)""")

    page.set_viewport_size({"width": 320, "height": 568})
    press(page, "f", "b", "ArrowRight", "Enter", "ArrowLeft", "m", "End", "p", "b")
    page.locator("#inks").scroll_into_view_if_needed()
    assert misfits(":is(header, main) :is(button, input, h2, label span)") == []
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("#actions").inner_text().split("\n")[1:] == ["Favourite", "More like this", "Blend", "Download"]
    expect(page.locator("#partner")).to_be_in_viewport(ratio=1)
    page.locator("#download").click()
    pick(page, "Scarf")
    enter(page, "Border width", "1 m")
    assert misfits("dialog :is(button, input:not([type=checkbox]), select, label span)") == []
    expect(page.locator("#summary")).to_contain_text("give a border width under 45 cm")
    expect(page.locator("#summary")).to_be_in_viewport(ratio=1)
