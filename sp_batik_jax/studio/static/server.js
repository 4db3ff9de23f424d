// Asking the server, which remembers nothing between one request and the next.

const STOPPED = "The studio isn't answering. Start it again, and this page will carry on.";

export const thumbnail = (tile) => `/api/thumbnail?${new URLSearchParams({ tile })}`;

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
    throw new Error(STOPPED);
  }
  if (!response.ok) throw new Error(body.error);
  return { headers: response.headers, body };
}

export const ask = async (path, content) => (await request(path, content)).body;
