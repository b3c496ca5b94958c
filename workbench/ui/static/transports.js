// Two ways to reach the server. Each calls `receive(data, send)` for a message, and resolves when
// the connection closes.
const GREETING_MS = 4000; // some proxies take a WebSocket, and then pass nothing on
const SILENCE_MS = 30_000; // frames never stop, so silence means that the server is gone
const POST_CHARS = 1 << 20;
// By status. The server's own words are for programs, and a proxy's may be a whole page.
const REFUSALS = {
  401: "You are signed out, or the server's key has changed.",
  403: "The server does not accept this page's address. Its owner may need to set up its proxy.",
  429: "The server is too busy for another page. This one will connect when there is room.",
};

/** If the server is down, a proxy answers with a status of 500 or more. */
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

export async function openHttpSocket(url, receive) {
  const control = new AbortController();
  const post = (target, body) => fetch(target, { method: "POST", body, signal: control.signal });
  const allow = watchdog(() => control.abort());
  allow(SILENCE_MS);
  try {
    const reply = await post(url);
    if (!reply.ok) {
      const message = REFUSALS[reply.status];
      return message && receive(JSON.stringify({ message, isSignedOut: reply.status === 401 }));
    }
    const line = new URL(`${url.pathname}/${reply.headers.get("x-line")}`, url);
    const send = inOrder(async (body) => {
      const answer = await post(line, body).catch(() => null);
      if (!answer?.ok) control.abort(); // later messages depend on the lost one
    });
    await readEvents(reply.body, (data) => {
      allow(SILENCE_MS);
      receive(data[0] === "{" ? data : decode(data), send);
    });
  } catch {
    control.abort();
  }
}

/** Returns a function that restarts the countdown to `giveUp`. */
function watchdog(giveUp) {
  let timer;
  return (ms) => {
    clearTimeout(timer);
    timer = setTimeout(giveUp, ms);
  };
}

/** Sends one POST at a time, with all waiting messages in it, one to a line. */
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
