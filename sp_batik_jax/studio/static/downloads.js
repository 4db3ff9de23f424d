// The dialog that saves what the preview shows.

import * as cloth from "./cloth.js";
import { $, element, request } from "./page.js";

let busy = false;

async function save(kind) {
  if (busy || !["width", "height", "dpi"].every((id) => $(id).reportValidity())) return;
  busy = true;
  $("progress").textContent = "Making the file…";
  try {
    const print = { size: `${$("width").value}cmx${$("height").value}cm`, dpi: $("dpi").valueAsNumber };
    const response = await request("download", { ...cloth.settings(), ...print, kind });
    const name = response.headers.get("Content-Disposition").match(/filename="?([^";]+)/)[1];
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    $("progress").textContent = `Downloaded ${name}.`;
  } catch (error) {
    $("progress").textContent = error.message;
  }
  busy = false;
}

export function open() {
  if (!cloth.settings().id) return;
  if (!busy) $("progress").textContent = $("seam").textContent;
  $("downloads").showModal();
}

export function start() {
  $("download").onclick = open;
  $("close").onclick = () => $("downloads").close();
  for (const button of document.querySelectorAll("[data-kind]")) button.onclick = () => save(button.dataset.kind);
}
