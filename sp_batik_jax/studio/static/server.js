// Asking the server, which remembers nothing between one request and the next.

const STOPPED = "The studio isn't answering. Start it again, and this page will carry on.";
const RETRY_MS = 2000;
let watching = null;

export const thumbnail = (tile) => `/api/thumbnail?${new URLSearchParams({ tile })}`;

// Asks until the studio is back, and then tells the page.
async function watch() {
  do await new Promise((resume) => setTimeout(resume, RETRY_MS));
  while (!(await fetch("/api/setup").catch(() => false)));
  watching = null;
  dispatchEvent(new Event("answering"));
}

// Resolves to the response's headers and its body, read as "json" or "blob".
export async function request(path, content, reading = "json") {
  const file = content instanceof Blob;
  const headers = { "Content-Type": file ? "application/octet-stream" : "application/json" };
  let response, body;
  try {
    response = await fetch(
      `/api/${path}`,
      content && { method: "POST", headers, body: file ? content : JSON.stringify(content) },
    );
    body = await response[response.ok ? reading : "json"]();
  } catch {
    watching ??= watch();
    throw new Error(STOPPED);
  }
  if (!response.ok) throw new Error(body.error);
  return { headers: response.headers, body };
}

export const ask = async (path, content) => (await request(path, content)).body;
