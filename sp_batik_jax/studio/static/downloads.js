// Making files, one after another. Each has a notice of its own, which outlasts the dialog.

import { element } from "./dom.js";
import { say } from "./notices.js";
import { request } from "./server.js";

let queue = Promise.resolve();
let count = 0;
let unfinished = 0;

export function save(work, title) {
  const topic = `download ${count++}`;
  unfinished += 1;
  say(topic, "busy", `Waiting to make ${title}…`);
  queue = queue.then(async () => {
    say(topic, "busy", `Making ${title}…`);
    try {
      const { headers, body } = await request("download", work, "blob");
      const [name, href] = [decodeURIComponent(headers.get("File-Name")), URL.createObjectURL(body)];
      element("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      say(topic, "done", `Downloaded ${name}.`);
    } catch (error) {
      say(topic, "problem", `Couldn't make ${title}. ${error.message}`);
    }
    unfinished -= 1;
  });
}

addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
