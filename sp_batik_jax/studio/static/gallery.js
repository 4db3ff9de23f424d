// The grid of tiles and its four views, and which tile is chosen.

import * as cloth from "./cloth.js";
import { $, ask, caption, check, checked, complain, element, latest, picture, title } from "./page.js";

const PAGE = 16;
const COLUMNS = 4;
const EMPTY = {
  seeds: "",
  variations: "Choose a tile, then ask for more like it.",
  blends: "Choose a tile, press Blend, then choose another.",
  favourites: "Nothing here yet. Press the heart under a pattern that you want to keep.",
};
const views = { seeds: [], variations: [], blends: [], favourites: [] };
let chosen = null;
let partner = null;
let family = null;

const shown = () => views[checked("view")];
const isKept = (tile) => views.favourites.some(({ id }) => id === tile?.id);

function mark() {
  const current = shown().findIndex(({ id }) => id === chosen?.id);
  shown().forEach((tile, index) => {
    const button = $("grid").children[index];
    button.ariaCurrent = index === current;
    button.tabIndex = index === Math.max(current, 0) ? 0 : -1;
    button.ariaLabel = title(tile) + (isKept(tile) ? ", a favourite" : "");
    button.classList.toggle("kept", isKept(tile));
  });
  $("favourite").ariaPressed = isKept(chosen);
  $("count").textContent = views.favourites.length || "";
}

function choose(tile) {
  if (tile.id !== chosen?.id) cloth.show(tile);
  chosen = tile;
  $("chosen").textContent = title(tile);
  mark();
}

function card(tile) {
  const heart = $("favourite").firstChild.cloneNode(true);
  const image = element("img", { loading: "lazy", src: picture(tile), alt: "" });
  const onclick = () => (partner ? finishBlend(tile) : choose(tile));
  return element("button", { type: "button", className: "tile", title: title(tile), onclick }, image, heart);
}

const focusGrid = () => ($("grid").querySelector("[tabindex='0']") ?? $("views").querySelector(":checked")).focus();

function display(view) {
  const hadFocus = $("grid").contains(document.activeElement);
  check("view", view);
  for (const tools of document.querySelectorAll(".tools")) tools.hidden = tools.dataset.view !== view;
  $("grid").replaceChildren(...shown().map(card));
  Object.assign($("empty"), { hidden: shown().length > 0, textContent: EMPTY[view] });
  mark();
  if (hadFocus) focusGrid();
}

const draw = latest(async (superseded, view, body) => {
  const before = checked("view");
  $("grid").ariaBusy = true;
  try {
    views[view] = (await ask(view, body)).tiles;
    display(checked("view") === before ? view : checked("view"));
    if (!chosen) choose(views[view][0]);
  } finally {
    $("grid").ariaBusy = superseded();
  }
});

function drawSeeds(step = 0) {
  const first = Math.min(Math.max(Math.round($("first").valueAsNumber || 0) + step, 0), Number($("first").max));
  $("first").value = first;
  $("previous").ariaDisabled = first === 0;
  history.replaceState(null, "", `#${first}`);
  draw("seeds", { first, truncation: $("truncation").valueAsNumber });
}

function drawFamily(step = 0) {
  family ??= chosen && { id: chosen.id, first: 1 - step };
  if (!family) return;
  family.first += step;
  draw("variations", { ...family, strength: $("strength").valueAsNumber });
}

export function more() {
  family = null;
  drawFamily();
}

export const fresh = () => (checked("view") === "variations" ? drawFamily(PAGE - 1) : drawSeeds(PAGE));

export function cancelBlend() {
  partner = null;
  $("partner").hidden = true;
}

function finishBlend(tile) {
  if (tile.id === partner.id) return;
  draw("blends", { start: partner.id, end: tile.id });
  cancelBlend();
}

export function blend() {
  if (partner) return finishBlend(chosen);
  if (!chosen) return;
  partner = chosen;
  $("partner").firstElementChild.src = picture(partner);
  $("partner").hidden = false;
  if (shown().length < 2) display("seeds");
  focusGrid();
}

export async function toggleFavourite() {
  if (!chosen) return;
  try {
    views.favourites = (await ask("favourites", { id: chosen.id, keep: !isKept(chosen) })).tiles;
    checked("view") === "favourites" ? display("favourites") : mark();
  } catch (error) {
    complain(error);
  }
}

// Follows an arrow key, Home or End, and returns whether the key was one of them.
export function move(key) {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -COLUMNS, ArrowDown: COLUMNS };
  const buttons = [...$("grid").children];
  const from = Math.max(0, buttons.findIndex((button) => button.tabIndex === 0));
  const to = { Home: 0, End: buttons.length - 1 }[key] ?? from + steps[key];
  if (Number.isNaN(to)) return false;
  if (buttons[to]) choose(shown()[to]);
  focusGrid();
  return true;
}

export async function start() {
  caption("truncation", (value) => value.toFixed(2));
  caption("strength", (value) => value.toFixed(2));
  $("views").onchange = (event) => {
    display(event.target.value);
    if (event.target.value === "variations" && !family) more();
  };
  $("truncation").onchange = $("first").onchange = () => drawSeeds();
  $("strength").onchange = () => drawFamily();
  $("previous").onclick = () => drawSeeds(-PAGE);
  $("next").onclick = $("others").onclick = fresh;
  $("more").onclick = more;
  $("blend").onclick = blend;
  $("cancel").onclick = cancelBlend;
  $("favourite").onclick = toggleFavourite;
  $("first").value = location.hash.slice(1) || 0;
  $("grid").ariaBusy = true;
  views.favourites = (await ask("favourites")).tiles;
  drawSeeds();
}
