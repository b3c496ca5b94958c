// Small helpers for building the page and handing files over.
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function download(name, content, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([content], { type }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function fromBase64(data) {
  return Uint8Array.from(atob(data), (char) => char.charCodeAt(0));
}

export function downloadBase64(name, data) {
  download(name, fromBase64(data), "application/octet-stream");
}

export function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

export function multiple(factor) {
  return `${factor.toFixed(factor < 10 ? 1 : 0)}×`;
}

export function showBytes(bytes) {
  const mib = bytes / 2 ** 20;
  return mib >= 1024 ? `${(mib / 1024).toFixed(2)} GiB` : `${mib.toFixed(mib < 10 ? 1 : 0)} MiB`;
}

export function makeTable({ columns, rows }) {
  const cell = (text, at) => {
    const element = make("td", {}, text);
    if (columns.length > 2 && columns[at]) element.dataset.column = columns[at]; // for a phone
    return element;
  };
  const head = make("tr", {}, ...columns.map((name) => make("th", {}, name)));
  const body = make("tbody", {}, ...rows.map((cells) => make("tr", {}, ...cells.map(cell))));
  return make("table", {}, make("thead", {}, head), body);
}

/** Pauses the page's clips, so that two sounds never play at once. */
export function pauseClips(except) {
  for (const clip of document.querySelectorAll("audio")) if (clip !== except) clip.pause();
}
