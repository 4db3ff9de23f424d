// Keeping and removing favourites, and taking in a designer's own images.

import * as colours from "./colours.js";
import { $ } from "./dom.js";
import * as notices from "./notices.js";
import { ask } from "./server.js";
import { follow, refresh, settled, wanted } from "./state.js";

let queue = Promise.resolve();

function inTurn(action) {
  queue = queue.then(async () => void (await action(), refresh())).catch(notices.complain);
}

// It acts on the tile that was chosen when it was asked for, whatever the page has moved on to since.
export function toggle() {
  const asked = wanted();
  inTurn(async () => {
    await settled();
    const { work, chosen } = await ask("show", asked);
    const { tile } = await ask(chosen.kept ? "remove" : "keep", work);
    if (!chosen.kept) return notices.clear("favourite");
    notices.say("favourite", "undo", `Removed ${chosen.title}.`, () => inTurn(() => ask("keep", { tile })));
  });
}

async function open(files) {
  for (const file of files) {
    const topic = `open ${file.name}`;
    notices.say(topic, "busy", `Opening ${file.name}…`);
    try {
      if (file.size > $("image").dataset.most)
        throw new Error(`${file.name} is over ${$("image").dataset.most / 1e6} MB; open one repeat.`);
      const { tile } = await ask(`open?${new URLSearchParams({ name: file.name })}`, file);
      await colours.replace({ view: "favourites", tile, ...colours.OWN });
      notices.say(topic, "done", `${file.name} is now among your favourites.`);
    } catch (error) {
      notices.say(topic, "problem", error.message);
    }
  }
}

export function start({ folder, mostBytes }) {
  follow(({ chosen }) => ($("favourite").ariaPressed = chosen.kept));
  $("favourite").onclick = ({ detail }) => detail > 1 || toggle();
  $("folder").textContent = folder;
  $("image").dataset.most = mostBytes;
  $("open").onclick = () => $("image").click();
  $("image").onchange = () => (open([...$("image").files]), ($("image").value = ""));
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener(
    "drop",
    (event) => event.dataTransfer.files.length && (event.preventDefault(), open([...event.dataTransfer.files])),
  );
}
