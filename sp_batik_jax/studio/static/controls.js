// Ties each control that has a name to the part of the work with that name.

import { all } from "./dom.js";
import { change, follow, wanted } from "./state.js";

const typed = new WeakSet(); // fields with text that has not been sent yet
const isSwitch = ({ type }) => type === "radio" || type === "checkbox";

function send({ name, type, value, checked }, gesture) {
  change({ [name]: type === "checkbox" && !checked ? "" : value }, { gesture });
}

// Sets a control to a value, unless the user is still typing in it.
export function put(control, value) {
  if (isSwitch(control)) control.checked = control.value === value;
  else if (control.value !== value && !typed.has(control)) control.value = value;
}

// Calls `commit` for each new value of a `data-live` control, and for the finished value of any other.
export function listen(control, commit) {
  control.oninput = () => ("live" in control.dataset ? commit() : typed.add(control));
  control.onchange = () => (typed.delete(control), "live" in control.dataset || commit());
  control.onblur = control.onpointerup = () => typed.delete(control);
}

export function start({ defaults }) {
  const named = all("[name]").filter(({ name }) => Object.hasOwn(defaults, name));
  for (const control of named.filter(({ onchange }) => !onchange)) {
    listen(control, () => send(control, "live" in control.dataset ? control.name : undefined));
  }
  follow(({ work }) => {
    for (const control of named) if (work[control.name] === wanted()[control.name]) put(control, work[control.name]);
  });
  document.addEventListener("focusin", ({ target }) => ["text", "number"].includes(target.type) && target.select());
}

// Steps to the next layout or palette.
export function cycle(name) {
  const radios = all(`[name=${name}]:enabled`);
  radios[(radios.findIndex((radio) => radio.checked) + 1) % radios.length].click();
}
