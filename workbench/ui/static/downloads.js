// The downloads that this page's requests start: a question before a large one, then its progress.
import { make } from "./dom.js";

export function downloadSize(bytes) {
  return bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.round(bytes / 1e6)} MB`;
}

/** `onEnd` is called when a download has ended, in whatever way. */
export function wireDownloads(panel, connection, onEnd) {
  const rows = new Map();
  const show = (downloads) => {
    // Several requests may wait for one repo. The one that is fetching it is shown.
    const sorted = downloads.toSorted((a, b) => b.is_asking - a.is_asking);
    const byRepo = new Map(sorted.map((each) => [each.repo, each]));
    for (const [repo, row] of rows) {
      if (byRepo.has(repo)) continue;
      row.element.remove();
      rows.delete(repo);
      if (connection.isOpen) onEnd();
    }
    panel.hidden = byRepo.size === 0;
    for (const [repo, download] of byRepo) {
      const isNew = !rows.has(repo);
      if (isNew) rows.set(repo, makeRow(repo, connection));
      const { element, update } = rows.get(repo);
      update(download);
      if (!isNew) continue;
      panel.append(element);
      element.scrollIntoView({ block: "nearest" });
    }
  };
  connection.on("hello", () => connection.send({ type: "watch downloads" }));
  connection.on("downloads", ({ downloads }) => show(downloads));
  connection.on("closed", () => show([]));
}

function makeRow(repo, connection) {
  const answer = (is_wanted) => () => connection.send({ type: "answer download", repo, is_wanted });
  const question = make("p", { role: "alert" });
  const text = make("p", {});
  const bar = make("progress", { ariaLabel: `Download from ${repo}` });
  const yes = make("button", { type: "button", className: "wb-primary", onclick: answer(true) });
  const no = make("button", { type: "button", onclick: answer(false) });
  const update = ({ total_bytes, done_bytes, is_asking, is_stopped }) => {
    const size = downloadSize(total_bytes);
    question.hidden = yes.hidden = !is_asking;
    text.hidden = bar.hidden = is_asking;
    question.textContent = `This needs ${size} from ${repo}. The server downloads it once.`;
    text.textContent = is_stopped
      ? "Stopping, unless another caller needs this download…"
      : `Downloading from ${repo}: ${downloadSize(done_bytes)} of ${size}`;
    bar.value = done_bytes / total_bytes;
    yes.textContent = `Download ${size}`;
    no.textContent = is_asking ? "Not now" : "Cancel the download";
  };
  return { element: make("div", {}, question, text, bar, yes, no), update };
}
