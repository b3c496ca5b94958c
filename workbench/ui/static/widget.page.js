// What a view shares with the notebook's page: one private plotly.js, and the theme.
const PLOTLY = Symbol.for("tts-workbench.plotly");
// JupyterLab and Notebook, VS Code, Colab, and Gradio.
const DARK = 'body[data-jp-theme-light="false"], body.vscode-dark, html[theme="dark"], body.dark';

/** `ready` gives the library, once any view on the page has been sent it. */
export function sharedPlotly() {
  if (!globalThis[PLOTLY]) {
    const shared = { isSent: false };
    shared.ready = new Promise((resolve) => {
      shared.load = (gzipped) => {
        if (!shared.isSent) resolve(unzip(gzipped).then(evaluate));
        shared.isSent = true;
      };
    });
    globalThis[PLOTLY] = shared;
  }
  return globalThis[PLOTLY];
}

function unzip(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).text();
}

/** The bundle sets `window.Plotly` however it is loaded, and that may be another extension's. */
function evaluate(source) {
  const theirs = Object.getOwnPropertyDescriptor(window, "Plotly");
  const module = { exports: {} };
  new Function("module", "define", source)(module, undefined);
  if (theirs) Object.defineProperty(window, "Plotly", theirs);
  else delete window.Plotly;
  return module.exports;
}

/** Keeps the class `dark` on `element` while the notebook is dark. Returns a function that stops it. */
export function followTheme(element, onChange) {
  const isDark = () => document.querySelector(DARK) !== null;
  const observer = new MutationObserver(() => {
    if (isDark() === element.classList.contains("dark")) return;
    element.classList.toggle("dark");
    onChange();
  });
  for (const node of [document.documentElement, document.body]) {
    observer.observe(node, { attributes: true });
  }
  element.classList.toggle("dark", isDark());
  return () => observer.disconnect();
}
