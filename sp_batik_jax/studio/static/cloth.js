// The chosen tile in repeat, under a ruler, with its name and its layout.

import { listen, put } from "./controls.js";
import { $, all, element } from "./dom.js";
import { change, follow, wanted } from "./state.js";
import { Viewer, within } from "./viewer.js";

const [NEAREST, FARTHEST] = [1, 400]; // centimetres in view
const LOOK = ["layout", "tile_size", "angle"];
let viewer;
let look = "";
let zoom = null; // the work's, when the viewer last agreed with it

const usual = () => ($("cloth").clientWidth < 600 ? 30 : 60);
const limit = ({ left, top, across }) => ({
  left: within(left, 0, FARTHEST),
  top: within(top, 0, FARTHEST),
  across: within(across, NEAREST, FARTHEST),
});

function rule() {
  const { left, across } = viewer.frame;
  const perCm = $("cloth").clientWidth / across;
  const step = [0.1, 0.5, 1, 5, 10, 50, 100].find((each) => each * perCm > 56) ?? 100;
  const first = Math.floor(left / step);
  Object.entries({ step: step * perCm, start: (first * step - left) * perCm }).forEach(([name, px]) =>
    $("ruler").style.setProperty(`--${name}`, `${px}px`),
  );
  const marks = Array.from(
    { length: Math.ceil(across / step) + 1 },
    (_, index) => +((first + index) * step).toFixed(1),
  );
  $("ruler").replaceChildren(...marks.map((mark) => element("span", {}, `${mark} cm`)));
}

async function load({ work, chosen }) {
  const wantedLook = JSON.stringify([work.tile, chosen.pixels, ...LOOK.map((key) => work[key])]);
  if (wantedLook === look && work.zoom === zoom) return;
  const across = Number(work.zoom) || usual();
  const frame = work.zoom === zoom ? viewer.frame : limit({ left: 0, top: 0, across });
  return { look: wantedLook, picture: await viewer.load({ route: "cloth", work }, frame) };
}

function render({ work, chosen }, loaded) {
  if (loaded) {
    if (work.zoom !== zoom && work.zoom === wanted().zoom) [viewer.frame, zoom] = [loaded.picture.frame, work.zoom];
    look = loaded.look;
    viewer.show(loaded.picture);
  }
  document.title = `${chosen.title} · Batik studio`;
  $("chosen").textContent = chosen.title;
  $("seam").textContent = chosen.warning;
  for (const radio of all("[name=layout]")) {
    radio.disabled = !chosen.layouts.includes(radio.value);
    radio.parentNode.classList.toggle("seamed", chosen.seams.includes(radio.value));
  }
  if (work.tile_size === wanted().tile_size) put($("scale"), String(chosen.tileCm));
  if (work.angle === wanted().angle) put($("turn"), String(chosen.degrees));
}

function rested() {
  const now = viewer.frame.across.toPrecision(4);
  if (Number(now) !== (Number(zoom) || usual())) change({ zoom: (zoom = now) }, { replace: true });
}

export const zoomBy = (factor) => viewer.zoom(factor);

export function start() {
  viewer = new Viewer($("cloth"), { limit, moved: rule, rested });
  listen($("scale"), () => change({ tile_size: `${$("scale").value} cm` }, { gesture: "scale" }));
  listen($("turn"), () => change({ angle: $("turn").value }, { gesture: "turn" }));
  follow(render, load);
}
