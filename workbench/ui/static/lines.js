// Two ways to reach the server. Each calls `receive(data, send)` for a message, and ends when
// the line does.
const GREETING_MS = 4000; // some proxies take a WebSocket, and then pass nothing on
const SILENCE_MS = 30_000; // frames never stop, but a machine that has gone closes no line
const POST_CHARS = 1 << 20;

/** A proxy answers for a server that is away, with a status of 500 or more. */
export function isServed(url) {
  return fetch(url, { cache: "no-store", signal: AbortSignal.timeout(GREETING_MS) }).then(
    ({ status }) => status < 500,
    () => false,
  );
}

export function openSocket(url, receive) {
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  const send = (text) => socket.send(text);
  return new Promise((resolve) => {
    const end = () => {
      socket.close();
      resolve();
    };
    const allow = watchdog(end);
    allow(GREETING_MS);
    socket.onmessage = ({ data }) => {
      allow(SILENCE_MS);
      receive(data, send);
    };
    socket.onclose = end;
  });
}

export async function openHttpLine(url, receive) {
  const control = new AbortController();
  const post = (target, body) => fetch(target, { method: "POST", body, signal: control.signal });
  const allow = watchdog(() => control.abort());
  allow(SILENCE_MS);
  try {
    const reply = await post(url);
    if (!reply.ok) {
      const { error } = await reply.json();
      return receive(JSON.stringify({ type: "error", message: error.message }));
    }
    const line = new URL(`${url.pathname}/${reply.headers.get("x-line")}`, url);
    const send = inOrder(async (body) => {
      const answer = await post(line, body).catch(() => null);
      if (!answer?.ok) control.abort(); // the rest would make no sense without it
    });
    await readEvents(reply.body, (data) => {
      allow(SILENCE_MS);
      receive(data[0] === "{" ? data : decode(data), send);
    });
  } catch {
    control.abort();
  }
}

/** Gives a function that sets anew how long it is until `giveUp`. */
function watchdog(giveUp) {
  let timer;
  return (ms) => {
    clearTimeout(timer);
    timer = setTimeout(giveUp, ms);
  };
}

/** One post at a time, with all the messages that have waited for it, a line each. */
function inOrder(post) {
  const waiting = [];
  let isPosting = false;
  return async (text) => {
    waiting.push(text);
    if (isPosting) return;
    isPosting = true;
    while (waiting.length) {
      let body = waiting.shift();
      while (waiting.length && body.length + waiting[0].length < POST_CHARS) {
        body += `\n${waiting.shift()}`;
      }
      await post(body);
    }
    isPosting = false;
  };
}

async function readEvents(body, handle) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line) handle(line.slice("data: ".length));
  }
}

function decode(base64) {
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)).buffer;
}
