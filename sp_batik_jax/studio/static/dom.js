// Finding and making elements.

export const $ = (id) => document.getElementById(id);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A slider's caption, and what a screen reader says for it.
export function caption(id, text) {
  $(id).ariaValueText = $(`${id}-value`).value = text;
}
