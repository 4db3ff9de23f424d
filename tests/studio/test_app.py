import io
import json
import mimetypes
import socket
import tempfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images, sampling
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import tiles
from sp_batik_jax.studio import app, server, shelf

PRINT = {"layout": "brick", "tileSize": "2cm", "size": "5x4cm", "dpi": 100}


def studio(model, folder):
    return app.create(shelf.Shelf(model, folder)).test_client()


@pytest.fixture
def client(model, tmp_path):
    return studio(model, tmp_path / "favourites")


def ids(client, route, **body):
    return [tile["id"] for tile in client.post(f"/api/{route}", json=body).json["tiles"]]


def pixels(client, tile_id):
    return images.read(client.get(f"/tiles/{tile_id}.png").data)


def test_the_gallery_is_the_models_seeds_even_past_the_cache(model, tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "_CACHE_BYTES", 0)
    client = studio(model, tmp_path)
    shown = ids(client, "seeds", first=32, truncation=0.5)
    ids(client, "seeds", first=0)
    assert np.array_equal([pixels(client, each) for each in shown], model.generate(range(32, 48), 0.5))


def test_exploring_on_and_on_keeps_recipes_short(client):
    start, end = ids(client, "seeds", first=0)[:2]
    for _ in range(8):
        start, end = ids(client, "blends", start=start, end=end)[7], ids(client, "variations", id=start)[3]
    assert len(Image.open(io.BytesIO(client.get(f"/tiles/{start}.png").data)).text["sp-batik-recipe"]) < 3000


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("tile", "colour --out=a.png"),
        ("tif", "repeat --out=a.tif --layout=brick --tile-size=2cm --size=5x4cm --dpi=100"),
        ("svg", "vector --out=a.svg --layout=brick --tile-size=2cm --size=5x4cm"),
    ],
)
def test_downloads_are_the_commands_files(client, cli, tiny_run, tmp_path, monkeypatch, kind, command):
    monkeypatch.chdir(tmp_path)
    cli("generate", tiny_run, "--seeds=2")
    cli(*command.split(), "out/seed0002.png", "--colours=3", "--palette=rose")
    chosen = {"id": ids(client, "seeds", first=0)[2], "colours": 3, "palette": "rose"}
    with client.post("/api/download", json={**chosen, **PRINT, "kind": kind}) as response:
        assert response.data == next(tmp_path.glob("a.*")).read_bytes()


def test_separations_come_zipped_and_leave_no_scratch_files(client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    body = {"id": ids(client, "seeds", first=0)[0], "colours": 2, "palette": "ink", "kind": "separations", **PRINT}
    with client.post("/api/download", json=body) as response:
        names = zipfile.ZipFile(io.BytesIO(response.data)).namelist()
    assert names == [f"seed0000-separations{ink}.tif" for ink in ("", "-1-16161a", "-2-f6f3ec")]
    assert client.post("/api/download", json=body | {"dpi": 0}).status_code == 400
    assert not list(tmp_path.iterdir())


def test_favourites_survive_a_restart_and_further_training(tiny_run, model, tmp_path):
    early = studio(sampling.load(tiny_run, 3), tmp_path)
    kept = ids(early, "variations", id=ids(early, "seeds", first=0)[1])[4]
    assert ids(early, "favourites", id=kept, keep=True) == ids(early, "favourites", id=kept, keep=True) == [kept]
    (file,) = tmp_path.iterdir()
    assert json.loads(Image.open(file).text["sp-batik-recipe"])["sp-batik-recipe"] == 1
    assert tiles.read(file).recipe.model["step"] == 3

    later = studio(model, tmp_path)
    assert later.get("/api/favourites").json == {"tiles": [{"id": kept, "name": "seed0001-vary004"}]}
    assert len(ids(later, "variations", id=kept)) == 16
    assert ids(later, "favourites", id=kept, keep=False) == [] and not file.exists()
    assert ids(later, "favourites", id=kept, keep=True) == [kept]
    assert np.array_equal(images.read(file), pixels(early, kept))


def test_a_favourite_cut_out_in_an_editor_stays_transparent(model, tmp_path):
    cut = np.dstack([model.generate([0])[0], np.tri(32, dtype=np.uint8) * 255])
    Image.fromarray(cut).save(tmp_path / f"cut-{'0' * 16}.png")
    client, body = studio(model, tmp_path), {"id": "0" * 16, **PRINT, "size": "2x2cm"}
    assert client.post("/api/preview", json=body | {"colours": 3}).status_code == 200
    for kind in ("tile", "png", "tif", "svg"):
        with client.post("/api/download", json=body | {"kind": kind}) as response:
            opacity = images.decode(response.data)[..., 3]
        assert (opacity[5, -6], opacity[-6, 5]) == (0, 255), kind


def test_a_folder_that_cannot_be_written_is_explained(model, tmp_path):
    (tmp_path / "file").touch()
    client = studio(model, tmp_path / "file/favourites")
    response = client.post("/api/favourites", json={"id": ids(client, "seeds", first=0)[0], "keep": True})
    assert "--favourites" in response.json["error"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("seeds", []),
        ("seeds", {"first": "0"}),
        ("seeds", {"first": -1}),
        ("seeds", {"first": 2**32 - 2}),
        ("seeds", {"first": 0, "truncation": 10**400}),
        ("variations", {"id": "0" * 16}),
        ("preview", {"layout": "spiral"}),
        ("preview", {"colours": 99}),
        ("preview", {"colours": 3, "palette": "<b>"}),
        ("download", {"kind": "exe"}),
        ("download", {"kind": "tif", **PRINT, "size": "1mx9000m"}),
    ],
)
def test_bad_requests_get_a_sentence(client, route, body):
    body = {"id": ids(client, "seeds", first=0)[0]} | body if body else body
    response = client.post(f"/api/{route}", json=body)
    assert response.status_code == 400 and response.json["error"].endswith(".")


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
    tile_id = ids(client, "seeds", first=0)[0]
    body = {"id": tile_id, "keep": True}
    assert client.post("/api/favourites", json=body, headers=headers).status_code == 403
    assert client.post("/api/favourites", data=json.dumps(body), content_type="text/plain").status_code == 415
    assert client.get(f"/tiles/{tile_id}.png", headers=headers).status_code == 403
    assert client.get("/api/favourites").json == {"tiles": []}
    with client.get("/", headers=headers) as page:
        assert "default-src 'none'" in page.headers["Content-Security-Policy"] and page.status_code == 200


@pytest.mark.parametrize("path", ["/static/../app.py", "/static/%2e%2e/app.py", "/run.json", "/tiles/..%2fown.png"])
def test_only_its_own_files_are_served(client, model, tmp_path, path):
    (tmp_path / "own.png").write_bytes(images.encode_png(model.generate([0])[0]))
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
