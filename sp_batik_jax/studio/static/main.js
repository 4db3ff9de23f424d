// Starts the page, and sends keys to its parts.

import * as cloth from "./cloth.js";
import * as colours from "./colours.js";
import * as controls from "./controls.js";
import { $ } from "./dom.js";
import * as explore from "./explore.js";
import * as favourites from "./favourites.js";
import * as gallery from "./gallery.js";
import * as notices from "./notices.js";
import * as print from "./print.js";
import { ask } from "./server.js";
import * as state from "./state.js";

const SHORTCUTS = {
  f: favourites.toggle,
  m: explore.more,
  b: explore.blend,
  n: explore.next,
  l: () => controls.cycle("layout"),
  p: () => controls.cycle("swatch"),
  d: print.open,
  u: notices.undo,
  "+": () => cloth.zoomBy(Math.SQRT2),
  "-": () => cloth.zoomBy(Math.SQRT1_2),
  escape: explore.cancelBlend,
};

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || $("print").open || ["text", "number"].includes(target.type))
    return;
  const shortcut = SHORTCUTS[key.toLowerCase()];
  if (shortcut && !(event.repeat && shortcut === favourites.toggle)) shortcut();
  // Sliders and radio buttons have their own use for the arrows.
  if (shortcut || (target.tagName !== "INPUT" && gallery.move(key))) event.preventDefault();
}

const setup = await ask("setup").catch(notices.complain);
for (const part of [gallery, explore, favourites, colours, cloth, print, controls]) part.start(setup);
await state.start(setup.defaults);
state.shown && document.addEventListener("keydown", press);
