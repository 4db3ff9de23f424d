import io
import json
import mimetypes
import re
import shutil
import signal
import socket
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import sampling
from sp_batik_jax.studio import app, server, shelf
from sp_batik_jax.symmetry import cell

FORMATS = Path(__file__).parent.parent / "formats"
SMALL = {"layout": "brick", "tile_size": "2cm", "size": "5x4cm", "scarf": "8x8", "border_width": "1cm", "dpi": "100"}


def studio(model, folder):
    return app.create(shelf.Shelf(model, folder)).test_client()


@pytest.fixture
def client(model, folder):
    return studio(model, folder)


def ask(client, route, **work):
    response = client.post(f"/api/{route}", json=work)
    assert response.status_code == 200, response.json
    with response:
        return response.json or response.data


def refusal(client, route, **work):
    response = client.post(f"/api/{route}", json=work)
    assert response.status_code == 400
    return response.json["error"]


def cards(client, key="tile", **work):
    return [card[key] for card in ask(client, "show", **work)["cards"]]


def pixels(client, tile):
    return images.read(client.get("/api/thumbnail", query_string={"tile": tile}).data)


def opened(client, name, content):
    return client.post(f"/api/open?name={name}", data=content, content_type="application/octet-stream").json["tile"]


def view(client, what, box, side, sheet="", **work):
    left, top, right, bottom = box
    window = f"left={left}&top={top}&width={right - left}&height={bottom - top}&pixels={side}&sheet={sheet}"
    return images.read(ask(client, f"view/{what}?{window}", **work))


def test_the_gallery_is_the_models_seeds_even_with_nothing_remembered(client, model, folder, monkeypatch):
    shown = cards(client, first="32", variety="0.5")
    monkeypatch.setattr(shelf, "_CACHE_BYTES", 0)
    assert np.array_equal([pixels(studio(model, folder), each) for each in shown], model.generate(range(32, 48), 0.5))


def test_exploring_on_and_on_keeps_addresses_short_and_names_apart(client):
    (start, end), titles = cards(client)[:2], {}
    for distance in ("0.3", "0.5", "0.3", "0.5", "0.3"):
        views = [{"view": "blends", "start": start, "end": end}, {"view": "variations", "parent": start}]
        blends, alike = (ask(client, "show", distance=distance, **each)["cards"] for each in views)
        assert [blends[0]["tile"], blends[-1]["tile"], alike[0]["tile"]] == [start, end, start]
        titles |= {card["tile"]: card["title"] for card in blends + alike}
        start, end = blends[7]["tile"], alike[3]["tile"]
    titles |= {card["tile"]: card["title"] for card in ask(client, "show", variety="0.5")["cards"]}
    assert len(start) < 3000 and len({*titles.values()}) == len(titles)


@pytest.mark.parametrize(
    ("work", "command"),
    [
        ({"file": "tif", "angle": "30"}, "repeat --size=5x4cm --dpi=100"),
        ({"file": "jpg", "piece": "repeat"}, "repeat --one --dpi=100"),
        ({"file": "svg"}, "vector --size=5x4cm"),
        ({"file": "pdf", "trap": "0.2mm", "ground": "#fcf0e8"}, "vector --size=5x4cm --trap=0.2mm --ground=#fcf0e8"),
    ],
)
def test_downloads_are_the_commands_files(client, cli, tiny_run, tmp_path, monkeypatch, work, command):
    monkeypatch.chdir(tmp_path)
    cli("generate", tiny_run, "--seeds=2")
    chosen = {"tile": cards(client)[2], "colours": "3", "palette": "rose", "smallest": ""}
    with client.post("/api/download", json=chosen | SMALL | work) as response:
        name = response.headers["File-Name"]
        options = "--colours=3", "--palette=rose", "--layout=brick", "--tile-size=2cm"
        cli(*command.split(), "out/seed0002.png", f"--out={name}", f"--angle={work.get('angle', 0)}", *options)
        assert response.data == Path(name).read_bytes()


def test_a_scarf_and_each_of_its_films_are_what_was_previewed(client, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    seeds = cards(client)
    border = ask(client, "keep", tile=seeds[1])["tile"]
    work = SMALL | {"tile": seeds[0], "piece": "scarf", "border": border, "file": "films", "palette": "delft"}
    assert "finer than 0.5 mm" in refusal(client, "plan", **work)  # the toy model draws speckle
    work["smallest"] = "0.1 mm"
    work["ground"] = ask(client, "plan", **work)["grounds"][-1]
    plan, archive = ask(client, "plan", **work), zipfile.ZipFile(io.BytesIO(ask(client, "download", **work)))
    whole, *films = archive.namelist()
    assert [f"#{name[-10:-4]}" for name in films] == plan["inks"] == plan["grounds"][:-1]
    for name, sheet in zip([whole, *films], plan["sheets"], strict=True):
        made = images.read(archive.read(name))
        box = plan["box"] if sheet["value"] else (0, 0, *np.add(plan["box"][2:], plan["box"][:2]))
        shown = view(client, "file", box, len(made), sheet["value"], **work)
        assert np.corrcoef(shown.ravel(), made.ravel())[0, 1] > 0.85, name
    assert "DPI" in refusal(client, "download", **work | {"dpi": ""}) and not list(scratch.iterdir())


def test_the_sheet_shows_every_favourite(client):
    assert "press the heart" in refusal(client, "plan", piece="sheet")
    tile = cards(client)[0]
    for palette in ("ink", "rose"):
        ask(client, "keep", tile=tile, palette=palette)
    plan = ask(client, "plan", piece="sheet", paper="letter")
    assert plan["summary"] == "PDF, 2 favourites on 1 page of 21.59×27.94 cm"
    page = view(client, "file", plan["box"], 1100, piece="sheet", paper="letter")
    assert all((page == ink).all(axis=2).any() for ink in ((0x16, 0x16, 0x1A), (0x3A, 0x17, 0x30)))
    assert b"/MediaBox [ 0 0 612 792 ]" in ask(client, "download", piece="sheet", paper="letter")


def test_the_cloth_shows_a_tiles_true_cell(client):
    noise = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
    slanting = cell.Cell(down=(0.5, 0.75))
    work = {"tile": opened(client, "parang.png", images.encode_png(noise, {cell.KEY: slanting.text()}))}
    cloth = view(client, "cloth", (0, 0, 30, 30), 120, **work).astype(int)
    assert np.abs(cloth[30:, 20:] - cloth[:-30, :-20]).mean() < 3 < 20 < np.abs(cloth[40:] - cloth[:-40]).mean()
    assert ask(client, "show", layout="mirror", **work)["work"]["layout"] == "block"


def test_a_favourite_keeps_its_colourway_and_its_step(tiny_run, model, folder):
    early = studio(sampling.load(tiny_run, 3), folder)
    work = {"tile": cards(early, view="variations", parent=cards(early)[1])[4], "inks": "#ff0000,#0000ff"}
    kept = ask(early, "keep", **work)["tile"]
    assert ask(early, "keep", **work)["tile"] == kept and len([*folder.iterdir()]) == 1

    later = studio(model, folder)
    (title,) = cards(later, "title", view="favourites")
    assert re.fullmatch("Seed 1, variation 4 · step 3 · Colourway [0-9a-f]{4}", title)
    assert ask(later, "show", tile=kept)["chosen"]["inks"] == ["#0000ff", "#ff0000"]
    assert cards(later, view="variations", parent=kept) == [kept, *cards(early, view="variations", parent=kept)[1:]]
    assert "one step" in refusal(later, "show", view="blends", start=kept, end=cards(later)[0])
    stranger = studio(sampling.load(FORMATS / "run-1", keep=False), folder)
    recovered = ask(stranger, "show", view="variations", parent=kept)
    assert "other weights" in recovered["notice"] and recovered["work"]["view"] == "seeds"
    assert "can't be read" in ask(stranger, "show", view="variations", parent="[" * 5000)["notice"]
    assert "other weights" in ask(stranger, "show", tile=work["tile"])["notice"]


def test_favourites_of_the_first_release_open(folder):
    shutil.copytree(FORMATS / "favourites-1", folder)
    client = studio(sampling.load(FORMATS / "run-1", keep=False), folder)
    kept = dict(zip(cards(client, "title", view="favourites"), cards(client, view="favourites"), strict=True))
    assert sorted(kept) == ["Seed 1, variation 4", "Seed 2 to seed 3, 40%", "Seed 3"]
    assert np.array_equal(pixels(client, kept["Seed 3"]), images.read(next(folder.glob("seed0003-*"))))
    assert [place for place, marked in enumerate(cards(client, "kept")) if marked] == [3]
    assert cards(client, "title", view="variations", parent=kept["Seed 3"])[1] == "Seed 3, variation 1"


def test_a_retouched_favourite_is_shown_as_it_is_and_never_overwritten(client, folder):
    seed = cards(client)[0]
    kept = ask(client, "keep", tile=seed)["tile"]
    (file,) = folder.iterdir()
    Image.fromarray(255 - images.read(file)).save(file)
    retouched = file.read_bytes()
    now = ask(client, "show", tile=kept)["work"]["tile"]
    assert np.array_equal(pixels(client, now), images.read(file))
    assert not ask(client, "show", tile=seed)["chosen"]["kept"]
    assert "`project`" in refusal(client, "show", view="variations", parent=now)
    ask(client, "keep", tile=seed)
    ask(client, "keep", tile=ask(client, "remove", tile=now)["tile"])
    assert file.read_bytes() == retouched and len([*folder.glob("*.png")]) == 2
    file.rename(folder / "wedding.png")
    (folder / "broken.png").touch()
    shown = ask(client, "show", tile=now)
    assert (shown["chosen"]["title"], shown["unreadable"]) == ("wedding", ["broken.png"])


def test_an_own_image_is_kept_as_it_came_and_stays_transparent(client, model, folder):
    cut = images.encode_png(np.dstack([model.generate([0])[0], np.tri(32, dtype=np.uint8) * 255]))
    work = SMALL | {"tile": opened(client, "../cut.png", cut), "size": "2x2cm"}
    assert (folder / "_cut.png").read_bytes() == cut
    for file in ("png", "tif", "svg"):
        opacity = images.decode(ask(client, "download", file=file, **work))[..., 3]
        assert (opacity[5, -6], opacity[-6, 5]) == (0, 255), file


def test_no_file_outside_the_favourites_can_be_named(client, model, tmp_path):
    (own := tmp_path / "own.png").write_bytes(images.encode_png(model.generate([0])[0]))
    tile = json.dumps({"file": "../own.png", "pixels": images.digest(images.read(own))})
    assert client.get("/api/thumbnail", query_string={"tile": tile}).status_code == 400


def test_a_folder_that_cannot_be_written_is_explained(model, tmp_path):
    (tmp_path / "file").touch()
    client = studio(model, tmp_path / "file/favourites")
    assert "--favourites" in client.post("/api/keep", json={"tile": cards(client)[0]}).json["error"]


@pytest.mark.parametrize(
    ("route", "work"),
    [
        ("show", {"first": 0}),
        ("show", {"v": "2"}),
        ("show", {"first": "-1"}),
        ("show", {"first": str(2**32 - 2)}),
        ("show", {"variety": "nan"}),
        ("show", {"layout": "spiral"}),
        ("show", {"colours": "99"}),
        ("show", {"inks": "<b>"}),
        ("show", {"angle": "inf"}),
        ("show", {"tile_size": "0"}),
        ("remove", {}),
        ("plan", {"size": " "}),
        ("plan", {"file": "films", "trap": "2"}),
        ("view/cloth?left=0&top=nan&width=1&height=1&pixels=9", {}),
        ("view/cloth?left=0&top=0&width=1&height=1&pixels=99999", {}),
        ("download", {"file": "exe"}),
        ("download", {"size": "1mx9000m"}),
    ],
)
def test_bad_requests_get_a_sentence(client, model, route, work):
    said = refusal(client, route, tile=shelf.of_design(model, {"seed": 0, "truncation": 1.0}), **work)
    assert said.endswith(".") and "--" not in said


@pytest.mark.parametrize("design", [{}, {"seed": -1, "truncation": 1.0}, {"latent": "?a", "noise_seed": 0}])
def test_a_damaged_address_opens_on_the_first_tile(client, model, design):
    shown = ask(client, "show", tile=shelf.of_design(model, design))
    assert shown["chosen"]["title"] == "Seed 0" and "can't be read" in shown["notice"]


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("127.0.0.1", 200), ("example.test", 403), ("localhost.example.test:8750", 403)],
)
def test_the_host_header_is_checked(client, host, status):
    assert client.get("/api/setup", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://localhost:9"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_other_sites_can_neither_write_nor_read(client, headers):
    body = {"tile": cards(client)[0]}
    assert client.post("/api/keep", json=body, headers=headers).status_code == 403
    for route in ("keep", "open?name=a.png"):
        assert client.post(f"/api/{route}", data=json.dumps(body), content_type="text/plain").status_code == 415
    assert client.get("/api/thumbnail", query_string=body, headers=headers).status_code == 403
    assert ask(client, "show")["favourites"] == []
    with client.get("/", headers=headers) as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"] and page.status_code == 200


@pytest.mark.parametrize("path", ["/static/../app.py", "/static/%2e%2e/app.py", "/run.json"])
def test_only_its_own_files_are_served(client, path):
    assert client.get(path).status_code == 404


def test_scripts_are_scripts_whatever_the_system_calls_them(client, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_: ("text/plain", None))
    with client.get("/static/main.js") as response:
        assert response.mimetype == "text/javascript" and b"SHORTCUTS" in response.data


def test_it_listens_on_loopback_and_explains_a_busy_port(model):
    listening = server.create(model)
    assert listening.socket.getsockname()[0] == "127.0.0.1"
    listening.close()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port=0"):
        server.create(model, taken.getsockname()[1])


def test_the_command_with_no_run_opens_the_starter_and_stops_quietly(spawn, tmp_path):
    process = spawn("studio", "--port=0", cwd=tmp_path)
    try:
        address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}api/setup") as response:
            assert json.load(response)["folder"] == "starter-favourites"
        process.send_signal(signal.SIGINT)
        assert re.fullmatch(r"Drawing from step \d+ of starter\n", process.communicate(timeout=60)[1])
    finally:
        process.kill()
