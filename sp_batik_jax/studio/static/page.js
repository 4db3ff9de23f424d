// What the other scripts share: finding elements, asking the server, and saying what went wrong.

export const $ = (id) => document.getElementById(id);
export const radios = (name) => [...document.getElementsByName(name)];
export const checked = (name) => radios(name).find((radio) => radio.checked)?.value ?? "";
export const picture = (tile) => `/tiles/${tile.id}.png`;

export function check(name, value) {
  for (const radio of radios(name)) radio.checked = radio.value === value;
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, body && post).catch(() => {
    throw new Error("The studio has stopped; start it again, then reload this page.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const ask = async (path, body) => (await request(path, body)).json();

let fading;
export function complain(error) {
  $("problem").textContent = error.message;
  clearTimeout(fading);
  fading = setTimeout(() => ($("problem").textContent = ""), 8000);
}

// Runs `work` one call at a time, and skips all but the last that waited, so that a held key builds no queue.
export function latest(work) {
  let running = false;
  let waiting = null;
  return async (...values) => {
    waiting = values;
    if (running) return;
    running = true;
    while (waiting) {
      const next = waiting;
      waiting = null;
      await work(() => waiting !== null, ...next).catch(complain);
    }
    running = false;
  };
}

// Keeps a slider's caption, and what a screen reader says for it, in step with its value.
export function caption(id, describe) {
  const update = () => ($(id).ariaValueText = $(`${id}-value`).value = describe($(id).valueAsNumber));
  $(id).addEventListener("input", update);
  update();
  return update;
}

export function title(tile) {
  const [, seed, rest] = tile.name.match(/^seed(\d+)(.*)$/) ?? [];
  if (seed === undefined) return tile.name.replace("tile-", "Tile ");
  const variations = rest.match(/^(-vary\d+)*$/) && (rest.match(/\d+/g) ?? []).map(Number);
  if (variations) return `Seed ${Number(seed)}${variations.length ? `, variation ${variations.join(".")}` : ""}`;
  const blend = rest.match(/^-seed(\d+)-blend(\d+)$/);
  if (blend) return `Seeds ${Number(seed)} and ${Number(blend[1])}, ${Math.round(blend[2] / 10)}%`;
  return `Blend from seed ${Number(seed)}`;
}
