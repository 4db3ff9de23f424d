// The colourway: a palette, a count of inks, and each ink by picker or by hex value.

import { listen, put } from "./controls.js";
import { $, all, caption, element } from "./dom.js";
import * as notices from "./notices.js";
import { thumbnail } from "./server.js";
import { change, follow, settled, shown, wanted } from "./state.js";

export const OWN = { colours: "", palette: "", inks: "" };
const SHADED = 1; // the slider's lowest stop, for a tile that is not flat
const MOST = 8;
let palettes;

// A change that may drop inks entered by hand, with a way back to them.
export async function replace(update, how) {
  const { tile, colours, palette, inks } = wanted();
  if ((await change(update, how)) && inks && shown.work.inks !== inks) {
    notices.say("inks", "undo", "Your own inks were replaced.", () => change({ tile, colours, palette, inks }));
  }
}

// Typed inks that this tile has no area for are kept, for the next tile that has.
function setInk(place, hex) {
  const { work, chosen } = shown;
  if (wanted().tile !== work.tile || place >= chosen.inks.length) return;
  const known = work.inks ? chosen.typed : chosen.inks;
  const inks = wanted().inks === work.inks ? known : wanted().inks.split(",");
  const index = work.inks ? chosen.places[place] : place;
  if (index < inks.length) change({ palette: "", inks: inks.with(index, hex).join() }, { gesture: `ink ${place}` });
}

function typeInk(place, field) {
  const digits = field.value
    .trim()
    .match(/^#?((?:[0-9a-f]{3}){1,2})$/i)?.[1]
    .toLowerCase();
  if (digits) return setInk(place, `#${digits.length === 3 ? digits.replace(/./g, "$&$&") : digits}`);
  notices.complain({ message: `“${field.value}” isn't a hex colour; write six digits, as in #14323f.` });
  field.value = shown.chosen.inks[place];
}

function ink(place) {
  const picker = element("input", { type: "color", ariaLabel: `Ink ${place + 1}` });
  const field = element("input", {
    type: "text",
    ariaLabel: `Hex of ink ${place + 1}`,
    spellcheck: false,
    autocapitalize: "off",
  });
  picker.dataset.live = "";
  listen(picker, () => setInk(place, picker.value));
  listen(field, () => typeInk(place, field));
  return element("span", {}, picker, field);
}

function render({ work, chosen }) {
  const { inks, inkCount, ownInks, colours } = chosen;
  while ($("inks").children.length > inks.length) $("inks").lastChild.remove();
  while ($("inks").children.length < inks.length) $("inks").append(ink($("inks").children.length));
  if (wanted().inks === work.inks)
    inks.forEach((hex, place) => all("input", $("inks").children[place]).forEach((input) => put(input, hex)));
  // A flat tile can only lose inks. A shaded one may not bear as many as are asked for.
  Object.assign($("count-of-inks"), {
    min: ownInks ? 2 : SHADED,
    max: ownInks || MOST,
    disabled: ownInks === 1 || ownInks === 2,
  });
  put($("count-of-inks"), String(ownInks ? inks.length : colours || SHADED));
  caption(
    "count-of-inks",
    !inks.length ? "shaded" : ownInks || colours === inkCount ? inkCount : `${inkCount} found, of ${colours} allowed`,
  );
  $("own").style.backgroundImage = `url("${thumbnail(work.tile)}")`;
  for (const radio of all("[name=swatch]")) radio.checked = !wanted().inks && radio.value === wanted().palette;
}

async function setCount(count) {
  await settled();
  const { work, chosen } = shown;
  if (work.inks && count > SHADED) return change({ colours: count });
  const own = count === (chosen.ownInks || SHADED);
  const palette = count > SHADED && count <= palettes[work.palette]?.length ? work.palette : "";
  replace({ colours: own ? "" : count, palette, inks: "" });
}

function swatch([name, inks]) {
  const strip = element("i");
  strip.style.background = `linear-gradient(90deg, ${inks.map((hex, place) => `${hex} 0 ${(100 * (place + 1)) / inks.length}%`)})`;
  const face = element("span", {}, strip, name[0].toUpperCase() + name.slice(1));
  return element("label", {}, element("input", { type: "radio", name: "swatch", value: name }), face);
}

export function start(setup) {
  palettes = setup.palettes;
  $("palettes").append(...Object.entries(palettes).map(swatch));
  for (const radio of all("[name=swatch]"))
    listen(radio, () => replace(radio.value ? { palette: radio.value, inks: "" } : OWN));
  listen($("count-of-inks"), () => setCount($("count-of-inks").valueAsNumber));
  follow(render);
}
