// The dialog's picture of the file, with its inks, films or pages under it.

import { $, element } from "./dom.js";
import { complain } from "./notices.js";
import { Viewer, within } from "./viewer.js";

const MARGIN = 1.06;
let viewer;
let box = [0, 0, 1, 1];
let sheet = ""; // which film or page is in view
let turn = 0;

// The whole piece at most, and never off its edges.
function limit({ left, top, across }) {
  const [width, height] = [box[2] - box[0], box[3] - box[1]];
  const widest = MARGIN * Math.max(width, height / viewer.down);
  across = within(across, Math.min(1, widest), widest);
  const placed = (at, seen, start, length) =>
    seen >= length ? start + (length - seen) / 2 : within(at, start, start + length - seen);
  return { left: placed(left, across, box[0], width), top: placed(top, across * viewer.down, box[1], height), across };
}

function chip({ label, colour }) {
  const dot = element("i", { hidden: !colour });
  dot.style.background = colour;
  return element("span", {}, dot, label);
}

async function look(work) {
  const mine = ++turn;
  const picture = await viewer.load({ route: "file", work, box, sheet }, (viewer.frame = limit(viewer.frame)));
  if (mine === turn) viewer.show(picture);
}

export async function show(work, plan) {
  if (!plan.sheets.some(({ value }) => value === sheet)) sheet = plan.sheets[0]?.value ?? "";
  if (plan.box.join() !== box.join()) [box, viewer.frame.across] = [plan.box, Infinity];
  await look(work);
  const choice = (each) => {
    const onchange = () => ((sheet = each.value), look(work).catch(complain));
    return element(
      "label",
      {},
      element("input", { type: "radio", name: "sheet", checked: each.value === sheet, onchange }),
      chip(each),
    );
  };
  $("sheets").replaceChildren(
    ...(plan.sheets.length ? plan.sheets.map(choice) : plan.inks.map((hex) => chip({ label: hex, colour: hex }))),
  );
}

export function clear() {
  turn += 1;
  $("sheets").replaceChildren();
  viewer.show(null);
}

export const start = () => (viewer = new Viewer($("proof"), { limit }));
