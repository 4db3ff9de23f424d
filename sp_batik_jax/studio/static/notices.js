// Lines that say what happened. They show in the dialog while that is open, so that none is hidden.

import { $, all, element } from "./dom.js";

const SECONDS = { done: 10, undo: 20 };

// `kind` is "busy", "done", "undo" or "problem". A notice replaces the last one on the same topic.
export function say(topic, kind, text, undo) {
  const notice = element(
    "p",
    { className: kind, role: kind === "problem" ? "alert" : "status" },
    element("span", {}, text),
  );
  const button = (label, properties) => notice.append(element("button", { type: "button", ...properties }, label));
  if (undo) button("Undo", { className: "undo", title: "Undo (U)", onclick: () => (notice.remove(), undo()) });
  if (kind !== "busy") button("×", { className: "round", ariaLabel: "Dismiss", onclick: () => notice.remove() });
  notice.dataset.topic = topic;
  clear(topic);
  $("notices").append(notice);
  if (kind in SECONDS) setTimeout(() => notice.remove(), 1000 * SECONDS[kind]);
}

export const clear = (topic) =>
  all("#notices p")
    .find((notice) => notice.dataset.topic === topic)
    ?.remove();
export const complain = (error) => say("page", "problem", error.message);
export const undo = () => all("#notices button.undo").at(-1)?.click();
