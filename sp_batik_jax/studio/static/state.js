// The designer's work: one value, all of it text, which the address holds.
//
// A change takes effect only once everything that shows it has arrived. The controls, the grid, the cloth, its name and
// the address therefore always agree, and a change that fails leaves them all as they were.

import { $ } from "./dom.js";
import * as notices from "./notices.js";
import { ask } from "./server.js";

const GESTURE_MS = 1500;
const parts = [];
let defaults;
let pending = null; // the newest change that is not yet shown
let running = null;
let last = {};

// The server's answer for the work that is on the page, with that work in `shown.work`.
export let shown = null;

// `render(shown)` follows every change. `load(answer)` comes first, and resolves to what `render` is also given.
export const follow = (render, load = () => {}) => parts.push({ render, load });

// The work as it will be, once the changes under way are shown.
export const wanted = () => pending?.work ?? shown.work;

const address = (work) =>
  `#${new URLSearchParams(Object.entries(work).filter(([key, value]) => key === "v" || value !== defaults[key]))}`;

function fromAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([key]) => Object.hasOwn(defaults, key));
  return { ...defaults, ...Object.fromEntries(given) };
}

// One drag of a slider, or one run of keys, is one step back.
function record({ gesture, replace }) {
  const continues = gesture && gesture === last.gesture && Date.now() - last.time < GESTURE_MS;
  if (address(shown.work) === location.hash) return;
  history[continues || replace ? "replaceState" : "pushState"](null, "", address(shown.work));
  last = { gesture, time: Date.now() };
}

async function apply(attempt) {
  const answer = await ask("show", attempt.work);
  const loaded = await Promise.all(parts.map(({ load }) => load(answer)));
  if (pending !== attempt && pending.back) return; // the address has moved on meanwhile
  shown = answer;
  record(attempt);
  if (pending === attempt) pending = null;
  answer.notice ? notices.complain({ message: answer.notice }) : notices.clear("page");
  parts.forEach(({ render }, index) => render(shown, loaded[index]));
}

async function run() {
  $("work").ariaBusy = true;
  let worked = true;
  while (pending) {
    const attempt = pending;
    worked = await apply(attempt).then(
      () => true,
      (error) => {
        notices.complain(error);
        if (pending === attempt) pending = null;
        if (shown) parts.forEach(({ render }) => render(shown));
        return false;
      },
    );
  }
  $("work").ariaBusy = false;
  running = null;
  return worked;
}

// Resolves to whether it was shown. Changes made while one is loading are sent together, so a held key builds no queue.
export function change(update, how = {}) {
  const texts = Object.entries(update).map(([key, value]) => [key, String(value)]);
  pending = { work: { ...(pending?.work ?? shown?.work), ...Object.fromEntries(texts) }, ...how };
  return (running ??= run());
}

// Looks again at the favourites on disk.
export const refresh = () => change({}, pending ?? { replace: true });

// Resolves once no change is under way, to whether the last was shown.
export const settled = () => running ?? Promise.resolve(true);

export async function start(initial) {
  defaults = initial;
  if (!(await change(fromAddress(), { replace: true }))) {
    const problem = $("notices").querySelector("span").textContent;
    if ((await change({ ...fromAddress(), view: defaults.view })) || (await change(defaults)))
      notices.complain({ message: problem });
  }
  addEventListener("popstate", () => ((last = {}), change(fromAddress(), { replace: true, back: true })));
  for (const event of ["focus", "answering"]) addEventListener(event, refresh);
}
