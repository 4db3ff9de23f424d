// The dialog in which a file is described, and its size is told, before it is made.

import { $, all, element } from "./dom.js";
import * as downloads from "./downloads.js";
import * as proof from "./proof.js";
import { ask } from "./server.js";
import { follow, settled, shown, wanted } from "./state.js";

let planned = ""; // what the dialog shows, or is about to
let planning = Promise.resolve(false);

// Fills a list after the options that it always has. A value that is no longer among them shows as `missing`.
function offer(name, options, missing) {
  const list = $("print").querySelector(`[name=${name}]`);
  const value = wanted()[name];
  const fixed = all("option:not(.offered)", list);
  if (missing && ![...fixed.map((option) => option.value), ...options.map(([key]) => key)].includes(value))
    options.push([value, missing]);
  if (list.dataset.options !== JSON.stringify(options)) {
    list.replaceChildren(
      ...fixed,
      ...options.map(([value, text]) => element("option", { value, className: "offered" }, text)),
    );
  }
  list.dataset.options = JSON.stringify(options);
  list.value = value;
  list.selectedIndex = Math.max(list.selectedIndex, 0);
}

async function plan(work, key) {
  try {
    const answer = key === planned && (await ask("plan", work));
    if (key !== planned) return false;
    Object.assign($("summary"), { className: "", textContent: answer.summary });
    offer(
      "ground",
      answer.grounds.map((hex) => [hex, hex]),
    );
    await proof.show(work, answer);
    return true;
  } catch (error) {
    if (key !== planned) return false;
    planned = "";
    Object.assign($("summary"), { className: "problem", textContent: error.message });
    proof.clear();
    return false;
  }
}

function update() {
  if (!$("print").open) return;
  const { work, chosen, favourites } = shown;
  $("meeting").textContent = chosen.warning || "Copies of it meet exactly. Print-on-demand sites take this.";
  const applies = {
    piece: work.piece,
    file: work.file,
    border: work.border && (work.border === "same" ? "same" : "other"),
  };
  for (const part of all("[data-piece], [data-file], [data-border]")) {
    part.hidden = Object.entries(applies).some(
      ([key, value]) => part.dataset[key] && !part.dataset[key].split(" ").includes(value),
    );
  }
  for (const name of ["border", "corner"])
    offer(
      name,
      favourites.map(({ tile, title }) => [tile, title]),
      "An earlier favourite",
    );
  const key = JSON.stringify([work, favourites]);
  if (key === planned) return;
  planned = key;
  $("print").ariaBusy = true;
  const mine = (planning = planning.then(() => plan(work, key)));
  mine.then(() => mine === planning && ($("print").ariaBusy = false));
}

async function save(event) {
  event.preventDefault();
  if (!(await settled())) return;
  update();
  const { work, chosen } = shown;
  if (await planning) downloads.save(work, work.piece === "sheet" ? "the sheet" : chosen.title);
}

export async function open() {
  if (!(await settled()) || $("print").open) return;
  $("print").showModal();
  $("print-foot").prepend($("notices"));
  update();
  const first = all("#print input[type=text]").find((field) => field.offsetParent);
  (matchMedia("(pointer: coarse)").matches ? $("save") : first).focus(); // a phone's keyboard would hide the picture
}

export function start() {
  proof.start();
  follow(update);
  $("download").onclick = open;
  $("close").onclick = () => $("print").close();
  $("print").onclose = () => $("print").open || ((planned = ""), proof.clear(), document.body.append($("notices")));
  $("print").querySelector("form").onsubmit = save;
  $("save").onclick = (event) => void (event.detail > 1 && event.preventDefault()); // a double click is one
}
