// Starts the page, and sends keys to its parts.

import * as cloth from "./cloth.js";
import * as downloads from "./downloads.js";
import * as gallery from "./gallery.js";
import { $, ask, complain } from "./page.js";

const SHORTCUTS = {
  f: gallery.toggleFavourite,
  m: gallery.more,
  b: gallery.blend,
  n: gallery.fresh,
  l: () => cloth.cycle("layout"),
  p: () => cloth.cycle("palette"),
  d: downloads.open,
  escape: gallery.cancelBlend,
};

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || $("downloads").open || target.type === "number") return;
  const shortcut = SHORTCUTS[key.toLowerCase()];
  if (shortcut) shortcut();
  // Sliders and radio buttons have their own use for the arrows.
  if (shortcut || (target.tagName !== "INPUT" && gallery.move(key))) event.preventDefault();
}

try {
  const { model, palettes } = await ask("setup");
  const facts = [model.name, `step ${model.step.toLocaleString("en")}`, `${model.size} px`, model.group];
  $("model").textContent = facts.filter(Boolean).join(" · ");
  cloth.start(palettes);
  downloads.start();
  await gallery.start();
  document.addEventListener("keydown", press);
} catch (error) {
  complain(error);
}
