// A canvas that looks at a cloth through a window, which can be dragged and zoomed.
//
// The last picture is stretched at once, and the server then draws the window afresh, a pixel for each of the screen's.

import { complain } from "./notices.js";
import { request } from "./server.js";

const PAUSE_MS = 120;
const MOST_PIXELS = 4096;
const STEP = Math.SQRT2;

// Bare cloth is a grey check, on which white ink shows as well as black.
const BARE = new OffscreenCanvas(16, 16);
const check = BARE.getContext("2d");
for (const [fillStyle, ...square] of [["#cfcfcf", 0, 0, 16, 16], ["#b0b0b0", 0, 0, 8, 8], ["#b0b0b0", 8, 8, 8, 8]])
  Object.assign(check, { fillStyle }).fillRect(...square);

export const within = (value, least, most) => Math.min(Math.max(value, least), most);

export class Viewer {
  // In centimetres. The height follows from the canvas.
  frame = { left: 0, top: 0, across: 1 };
  #picture = null;
  #pause;
  #turn = 0;

  // `limit(frame)` gives the nearest frame that is allowed, `moved()` follows every move, and `rested()` the last.
  constructor(canvas, { limit, moved = () => {}, rested = () => {} }) {
    Object.assign(this, { canvas, limit, moved, rested });
    this.#followPointers();
    const [out, into] = canvas.parentNode.querySelectorAll(".zoom button");
    out.onclick = () => this.zoom(1 / STEP);
    into.onclick = () => this.zoom(STEP);
    new ResizeObserver(() => this.#move(this.frame)).observe(canvas);
  }

  get down() {
    return this.canvas.clientHeight / this.canvas.clientWidth;
  }

  // `subject` is a route, the work, and the left, top, right and bottom of what there is to see.
  async load(subject, frame) {
    const { route, work, sheet = "", box = [0, 0, Infinity, Infinity] } = subject;
    const { clientWidth, clientHeight } = this.canvas;
    const scale =
      Math.round(clientWidth * Math.min(devicePixelRatio, MOST_PIXELS / Math.max(clientWidth, clientHeight))) /
      frame.across;
    const [left, top] = [Math.max(frame.left, box[0]), Math.max(frame.top, box[1])];
    const whole = (length) => Math.max(1, Math.round(length * scale)) / scale;
    const width = whole(Math.min(frame.left + frame.across, box[2]) - left);
    const height = whole(Math.min(frame.top + frame.across * this.down, box[3]) - top);
    const [part, sight] = [{ left, top, width, height }, this.#sight(frame)];
    const query = new URLSearchParams({ ...part, pixels: Math.round(Math.max(width, height) * scale), sheet });
    const { body } = await request(`view/${route}?${query}`, work, "blob");
    return { subject, frame, sight, part, bitmap: await createImageBitmap(body) };
  }

  // With no picture, the canvas is cleared.
  show(picture) {
    this.#turn += 1;
    this.#picture = picture;
    this.#paint();
    clearTimeout(this.#pause);
    this.canvas.ariaBusy = false;
    if (picture && picture.sight !== this.#sight(this.frame)) this.#move(this.frame); // it was dragged meanwhile
  }

  #sight(frame) {
    return JSON.stringify([frame, this.canvas.clientWidth, this.canvas.clientHeight, devicePixelRatio]);
  }

  #paint() {
    const { canvas, frame } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (!this.#picture) return;
    const { part, bitmap } = this.#picture;
    const box = [part.left - frame.left, part.top - frame.top, part.width, part.height].map((cm) =>
      Math.round((cm * canvas.width) / frame.across),
    );
    const context = canvas.getContext("2d");
    context.fillStyle = context.createPattern(BARE, "repeat");
    context.fillRect(...box);
    context.drawImage(bitmap, ...box);
    this.moved();
  }

  #move(frame) {
    if (!this.#picture || !this.canvas.clientWidth) return;
    this.frame = this.limit(frame);
    this.#paint();
    this.canvas.ariaBusy = true;
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => this.#sharpen(), PAUSE_MS);
  }

  async #sharpen() {
    if (!this.canvas.clientWidth) return this.show(null); // its dialog has closed
    const turn = ++this.#turn;
    const picture = await this.load(this.#picture.subject, this.frame).catch((error) => error);
    if (turn !== this.#turn) return;
    if (picture instanceof Error) return (complain(picture), (this.canvas.ariaBusy = false));
    this.show(picture);
    this.rested();
  }

  // About a point given in widths of the canvas.
  zoom(factor, x = 0.5, y = this.down / 2) {
    const { left, top, across } = this.frame;
    const less = across - this.limit({ ...this.frame, across: across / factor }).across;
    this.#move({ left: left + less * x, top: top + less * y, across: across - less });
  }

  #followPointers() {
    const { canvas } = this;
    const at = (event) => [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientWidth];
    const pressed = new Map();
    canvas.onpointerdown = (event) => (
      pressed.set(event.pointerId, at(event)),
      canvas.setPointerCapture(event.pointerId)
    );
    canvas.onlostpointercapture = (event) => pressed.delete(event.pointerId);
    canvas.onpointermove = (event) => {
      const [from, to] = [pressed.get(event.pointerId), at(event)];
      if (!from) return;
      pressed.set(event.pointerId, to);
      const other = [...pressed.values()].find((point) => point !== to);
      const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]);
      if (other) return this.zoom(apart(to) / apart(from) || 1, ...other);
      const { left, top, across } = this.frame;
      this.#move({ left: left + (from[0] - to[0]) * across, top: top + (from[1] - to[1]) * across, across });
    };
    canvas.ondblclick = (event) => this.zoom(2, ...at(event));
    canvas.addEventListener(
      "wheel",
      (event) => (event.preventDefault(), this.zoom(2 ** (-event.deltaY / (event.ctrlKey ? 100 : 400)), ...at(event))),
      { passive: false },
    );
  }
}
