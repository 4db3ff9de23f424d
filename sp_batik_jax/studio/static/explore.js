// Asking for other tiles: the next page, more like one, or a blend of two.

import { listen } from "./controls.js";
import { $, all, caption } from "./dom.js";
import * as gallery from "./gallery.js";
import { complain } from "./notices.js";
import { ask, thumbnail } from "./server.js";
import { change, follow, shown, wanted } from "./state.js";

// From the page that is shown, so that pressing again while one loads skips none. At the keyboard, the ring keeps its place.
function turn(pages) {
  const { work, cards } = shown;
  const place = gallery.chosenPlace(shown);
  const follows =
    gallery.hasFocus() && place >= 0 && ["seeds", "variations"].includes(work.view) ? { tile: `@${place}` } : {};
  if (work.view === "variations" && cards.length)
    change({ variation: Number(work.variation) + cards.length - 1, ...follows });
  else if (work.view !== "seeds") change({ view: "seeds" });
  else change({ first: Math.min(Math.max(Number(work.first) + pages * cards.length, 0), $("first").max), ...follows });
}

export const next = () => turn(1);

// What is chosen at this moment, whatever keys follow; or nothing if the model can't start from it.
async function explorable() {
  const asked = wanted();
  const answer = asked === shown.work ? shown : await ask("show", asked).catch(complain);
  if (!answer?.chosen.unexplorable) return answer;
  complain({ message: answer.chosen.unexplorable });
  for (const radio of all("[name=view]")) radio.checked = radio.value === shown.work.view;
}

// A favourite's variations are shown in its colourway.
export async function more() {
  const { work, chosen } = (await explorable()) ?? {};
  if (!work) return;
  const carried = chosen.savedIn === "colourway" ? { inks: chosen.inks.join() } : { palette: chosen.savedIn };
  const colours = work.palette || work.inks || !chosen.savedIn ? {} : carried;
  change({ view: "variations", parent: work.tile, variation: 1, ...colours });
}

export const cancelBlend = () => wanted().partner && change({ partner: "" }, { replace: true });

function finishBlend(end) {
  const start = wanted().partner;
  if (end !== start) change({ view: "blends", start, end, partner: "" }, { replace: true });
}

export async function blend() {
  const { tile, partner, view } = (await explorable())?.work ?? {};
  if (!tile) return;
  if (partner) return finishBlend(tile);
  change({ partner: tile, view: shown.cards.length < 2 ? "seeds" : view });
  gallery.focus();
}

function render({ work }) {
  $("previous").ariaDisabled = Number(work.first) === 0;
  $("partner").hidden = !work.partner;
  if (work.partner) $("partner").firstElementChild.src = thumbnail(work.partner);
  for (const id of ["variety", "distance"]) caption(id, Number(work[id]).toFixed(2));
}

export function start() {
  follow(render);
  for (const id of ["variety", "distance"]) {
    listen($(id), () => {
      const place = gallery.chosenPlace(shown);
      change({ [id]: $(id).value, ...(place < 0 ? {} : { tile: `@${place}` }) });
    });
    $(id).addEventListener("input", () => caption(id, $(id).valueAsNumber.toFixed(2)));
  }
  const alike = all("[name=view]").find(({ value }) => value === "variations");
  listen(alike, () => (wanted().parent ? change({ view: "variations" }) : more()));
  $("grid").addEventListener("pick", (event) => {
    if (!wanted().partner) return;
    event.preventDefault();
    finishBlend(event.detail.tile);
  });
  $("previous").onclick = () => turn(-1);
  $("next").onclick = $("others").onclick = next;
  $("more").onclick = more;
  $("blend").onclick = blend;
  $("cancel").onclick = cancelBlend;
}
