// On a ZeroGPU Space, the frame around the page knows whose quota pays for the GPU.
const HUB = "https://huggingface.co";
const ANSWER_MS = 5000;

/** The headers must be on a real request: the Space's proxy exchanges them for the GPU's token. */
export function wireZeroGpu(connection) {
  connection.on("gpu ticket", async ({ ticket }) => {
    const url = new URL(`../gpu/${ticket}`, import.meta.url);
    // If this fails, the server goes on with the socket's token, unless that has expired.
    await fetch(url, { method: "POST", headers: await askParent() }).catch(() => null);
  });
}

/** Gradio's own script sets the flag, once the parent frame has said that it will answer. */
function askParent() {
  if (!window.supports_zerogpu_headers) return [];
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = ({ data }) => {
      resolve(Object.entries(data ?? {}).filter(([name]) => /^x-zerogpu-/i.test(name)));
    };
    setTimeout(resolve, ANSWER_MS, []);
    window.parent.postMessage("zerogpu-headers", HUB, [port2]);
  }).finally(() => port1.close());
}
