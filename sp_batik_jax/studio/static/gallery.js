// The grid of tiles. The only tile that is ever ringed, by choice or by focus, is the one on the cloth.

import * as colours from "./colours.js";
import { $, all, element } from "./dom.js";
import { thumbnail } from "./server.js";
import { change, follow, shown, wanted } from "./state.js";
import { within } from "./viewer.js";

const COLUMNS = 4;
const EMPTY = {
  variations: "Choose a tile, then ask for more like it.",
  blends: "Choose a tile, press Blend, then choose another.",
  favourites: "Nothing here yet. Press the heart under a pattern that you want to keep.",
};
let drawn = ""; // which tiles the grid holds
let view = "";
let vacated = -1; // the place of the chosen tile, if it has just left the grid

export const hasFocus = () => $("grid").contains(document.activeElement);
export const focus = () => ($("grid").querySelector("[tabindex='0']") ?? $("grid")).focus();

// Among the favourites, a tile is the chosen one if it is the same picture, however that was reached.
export function chosenPlace({ cards, work, chosen }) {
  const same = cards.findIndex(({ pixels, tile }) => pixels === chosen.pixels && tile === work.tile);
  return (
    [
      same,
      cards.findIndex(({ pixels }) => pixels === chosen.pixels),
      cards.findIndex(({ tile }) => tile === work.tile),
    ].find((place) => place >= 0) ?? -1
  );
}

// A favourite is shown in its own colours.
export function choose({ tile, pixels }, how) {
  return pixels ? colours.replace({ tile, ...colours.OWN }, how) : change({ tile }, how);
}

function card(each) {
  const heart = $("favourite").firstChild.cloneNode(true);
  const image = element("img", { loading: "lazy", draggable: false, src: thumbnail(each.tile), alt: "" });
  const onclick = () =>
    $("grid").dispatchEvent(new CustomEvent("pick", { detail: each, cancelable: true })) && choose(each);
  return element("button", { type: "button", className: "tile", title: each.title, onclick }, image, heart);
}

function render({ cards, work, model, favourites, unreadable }) {
  const focused = hasFocus();
  const tiles = JSON.stringify(cards.map(({ tile }) => tile));
  const before = all("#grid .tile").findIndex((button) => button.ariaCurrent === "true");
  if (tiles !== drawn) $("grid").replaceChildren(...cards.map(card));
  drawn = tiles;
  const current = chosenPlace(shown);
  vacated = current >= 0 || work.view !== "favourites" || view !== work.view ? -1 : Math.max(before, vacated);
  view = work.view;
  all("#grid .tile").forEach((button, place) => {
    const { title, kept } = cards[place];
    Object.assign(button, { ariaCurrent: place === current, tabIndex: place === current ? 0 : -1 });
    button.ariaLabel = title + (kept ? ", a favourite" : "");
    button.classList.toggle("kept", kept);
    const image = button.firstChild;
    if (image.complete && !image.naturalWidth) image.src = image.src; // the server was away
  });
  $("grid").tabIndex = current < 0 ? 0 : -1;
  if (focused) focus();
  for (const tools of all(".tools")) tools.hidden = tools.dataset.view !== work.view;
  Object.assign($("empty"), { hidden: cards.length > 0, textContent: EMPTY[work.view] });
  $("model").textContent = [model.name, `step ${model.step.toLocaleString("en")}`, model.group]
    .filter(Boolean)
    .join(" · ");
  $("count").textContent = favourites.length || "";
  $("unreadable").textContent = unreadable.length ? `Can't read ${unreadable.join(", ")} as a tile.` : "";
}

// Follows an arrow key, Home or End, and returns whether the key was one of them.
export function move(key) {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -COLUMNS, ArrowDown: COLUMNS };
  if (!(key in steps) && key !== "Home" && key !== "End") return false;
  const { cards, work } = shown;
  const coming = wanted().tile.match(/^@(\d+)$/)?.[1]; // a place on a page that is still loading
  const from = Number(
    coming ??
      (wanted().tile === work.tile ? chosenPlace(shown) : cards.findIndex(({ tile }) => tile === wanted().tile)),
  );
  // The tiles after one that has gone have each moved back a place.
  const resumed = vacated < 0 ? 0 : within(vacated + steps[key] - (steps[key] > 0), 0, cards.length - 1);
  const to = { Home: 0, End: cards.length - 1 }[key] ?? (from < 0 ? resumed : from + steps[key]);
  if (cards[to]) choose(coming ? { tile: `@${to}` } : cards[to], { gesture: "move" });
  focus();
  return true;
}

export const start = () => follow(render);
