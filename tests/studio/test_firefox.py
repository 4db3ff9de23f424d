"""Typed sizes and downloads in a stock Firefox, which Playwright can't drive, by way of WebDriver BiDi."""

import json
import re
import shutil
import subprocess
import time
import zipfile

import pytest
from PIL import Image

pytestmark = pytest.mark.slow

connect = pytest.importorskip("websockets.sync.client").connect
ENTER = "\ue007"


class Firefox:
    def __init__(self, socket):
        self.socket = socket
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")[
            "context"
        ]  # the first tab leaves the focus outside

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self.socket.recv(timeout=120))
        assert answer["type"] == "success", answer
        return answer["result"]

    def read(self, expression):
        """Its value once the page is at rest."""
        script = f"""(async () => {{
            do await new Promise((go) => setTimeout(go, 30)); while (document.querySelector("[aria-busy=true], .busy"));
            return {expression};
        }})()"""
        answer = self.send("script.evaluate", expression=script, target={"context": self.context}, awaitPromise=True)
        return answer["result"].get("value")

    def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.send("input.performActions", context=self.context, actions=[{"type": "key", "id": "k", "actions": keys}])

    def enter(self, name, text):
        """Over what the field holds, which taking the focus selects."""
        self.read(f"(document.activeElement.blur(), document.querySelector('[name={name}]').focus())")
        self.type(text)
        return self.read("document.getElementById('summary').textContent")


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("needs firefox-esr or firefox on PATH")
    (profile := tmp_path / "profile").mkdir()
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path), "fission.autostart": False}
    settings |= {"browser.download.alwaysOpenPanel": False, "dom.ipc.processPrelaunch.enabled": False}
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(each)[1:-1]});\n" for each in settings.items()))
    command = [program, "--headless", "--window-size=900,700", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def downloaded(folder, pattern):
    for _ in range(600):
        if (found := [path for path in folder.glob(pattern) if path.stat().st_size]) and not [*folder.glob("*.part")]:
            return found[0]
        time.sleep(0.1)
    raise AssertionError(f"no {pattern}")


def test_typed_sizes_and_downloads(firefox, address, tmp_path):
    start = f"{address}#tile_size=7cm&size=2x2&dpi=20&file=png"
    firefox.send("browsingContext.navigate", context=firefox.context, url=start, wait="complete")
    assert firefox.read("document.getElementById('chosen').textContent") == "Seed 0"
    firefox.type("d")
    assert firefox.enter("size", "1,5 m").startswith("Can't read the size '1,5 m'")
    assert firefox.enter("size", "90x90").startswith("90×90 cm")
    assert firefox.enter("dpi", "abc") == "DPI needs a whole number, such as 300."
    firefox.enter("dpi", "20")
    assert firefox.enter("size", f'1,5 m x 36"{ENTER}').startswith("1.5×0.914 m, 1,181×720 px")
    assert Image.open(downloaded(tmp_path, "seed0000-*-cloth.png")).size == (1181, 720)

    firefox.read("document.querySelector('[value=films]').click()")
    firefox.enter("size", f"90mm x 40mm{ENTER}")
    inks = firefox.read("document.getElementById('sheets').textContent").split("#")[1:]
    films = zipfile.ZipFile(downloaded(tmp_path, "*-films.zip")).namelist()[1:]
    assert [name[-10:-4] for name in films] == inks != []
