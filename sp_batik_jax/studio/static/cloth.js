// The repeat preview, and its layout, scale and colours.

import { $, ask, caption, check, checked, element, latest, picture, radios } from "./page.js";

const AS_DRAWN = 1; // the lowest stop of the colour slider
let palettes = {};
let tile = null;
let across = 1;
let ownInks = null; // set once the user changes an ink
let updateColoursCaption;

// What the server needs to make the tile as it is shown.
export function settings() {
  const colours = $("colours").valueAsNumber;
  return {
    id: tile?.id,
    layout: checked("layout"),
    tileSize: `${$("scale").value}cm`,
    colours: colours === AS_DRAWN ? 0 : colours,
    palette: ownInks?.join(",") ?? checked("palette"),
    inOrder: ownInks !== null,
  };
}

function measure() {
  const width = $("cloth").clientWidth;
  const span = width < 600 ? 30 : 60;
  const perCm = width / span;
  $("ruler").style.setProperty("--cm", `${perCm}px`);
  $("ruler").replaceChildren(...Array.from({ length: span / 10 }, (_, i) => element("span", {}, i ? `${10 * i}` : "cm")));
  // Whole device pixels, or the browser would draw a hairline between copies.
  const side = Math.round($("scale").valueAsNumber * perCm * devicePixelRatio) / devicePixelRatio;
  $("cloth").style.backgroundSize = `${side * across}px auto`;
}

function changeInk() {
  ownInks = [...$("inks").children].map((input) => input.value);
  if (ownInks.length === 1) ownInks.push(ownInks[0]); // a plain tile
  setColours(ownInks.length); // so that no other tile has more areas than there are inks
  check("palette", null);
  refresh();
}

function showInks(inks) {
  const inputs = $("inks").children;
  while (inputs.length > inks.length) $("inks").lastChild.remove();
  inks.forEach((value, index) => {
    if (!inputs[index]) $("inks").append(element("input", { type: "color", ariaLabel: `Ink ${index + 1}` }));
    inputs[index].value = value;
  });
}

const refresh = latest(async (superseded) => {
  if (!tile) return;
  $("cloth").ariaBusy = true;
  try {
    const preview = await ask("preview", settings());
    await element("img", { src: preview.image }).decode();
    across = preview.across;
    $("cloth").style.backgroundImage = `url("${preview.image}")`;
    measure();
    $("seam").textContent = preview.warning;
    for (const radio of radios("layout")) radio.parentNode.classList.toggle("seamed", preview.seams.includes(radio.value));
    if (!superseded()) showInks(ownInks ?? preview.inks);
  } finally {
    $("cloth").ariaBusy = superseded();
  }
});

export function show(chosen) {
  tile = chosen;
  $("own").style.backgroundImage = `url("${picture(tile)}")`;
  refresh();
}

function setColours(count) {
  $("colours").value = count;
  updateColoursCaption();
}

function changePalette() {
  ownInks = null;
  setColours(palettes[checked("palette")]?.length ?? AS_DRAWN);
  refresh();
}

function changeColours() {
  // A palette can fill only as many areas as it has colours.
  const count = $("colours").valueAsNumber;
  if (ownInks || count === AS_DRAWN || count > palettes[checked("palette")]?.length) check("palette", "");
  ownInks = null;
  refresh();
}

// Steps to the next layout or palette.
export function cycle(name) {
  const all = radios(name);
  all[(all.findIndex((radio) => radio.checked) + 1) % all.length].click();
}

function swatch(name, inks) {
  const strip = element("i");
  const share = 100 / inks.length;
  strip.style.background = `linear-gradient(90deg, ${inks.map((ink, i) => `${ink} 0 ${(i + 1) * share}%`)})`;
  const face = element("span", {}, strip, name[0].toUpperCase() + name.slice(1));
  return element("label", {}, element("input", { type: "radio", name: "palette", value: name }), face);
}

export function start(named) {
  palettes = named;
  $("palettes").append(...Object.entries(palettes).map(([name, inks]) => swatch(name, inks)));
  caption("scale", (value) => `${value} cm`);
  updateColoursCaption = caption("colours", (value) => (value === AS_DRAWN ? "off" : `up to ${value}`));
  $("scale").oninput = measure;
  $("layouts").onchange = () => refresh();
  $("palettes").onchange = changePalette;
  $("colours").onchange = changeColours;
  $("inks").oninput = changeInk;
  new ResizeObserver(measure).observe($("cloth"));
}
