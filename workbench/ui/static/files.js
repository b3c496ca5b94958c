// Files that are dropped or chosen. A text goes to the server to be decoded, and comes back.
const MAX_BYTES_A_CHAR = 4;

/** A file, or a part of it, as a message carries it. */
export async function upload(file, start = 0, bytes = file.size) {
  return { name: file.name.toWellFormed(), data: await toBase64(file.slice(start, start + bytes)) };
}

/** Reads two characters past the limit: one for a byte order mark, one to detect excess. */
export function uploadText(file, maxChars) {
  return upload(file, 0, MAX_BYTES_A_CHAR * (maxChars + 2));
}

function toBase64(blob) {
  return new Promise((resolve, onerror) => {
    const onload = ({ target }) => resolve(blob.size ? target.result.split(",").at(-1) : "");
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(blob);
  });
}

/** The button opens the hidden input. The same file can be chosen twice in a row. */
export function onChosen(button, input, take) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) take(input.files[0]);
    input.value = "";
  });
}

/** `takeOther` is offered a dropped file first, and returns whether it took it. */
export function acceptFiles(root, ui, connection, say, takeOther) {
  let maxChars = Infinity;
  connection.on("hello", ({ max_chars }) => {
    maxChars = max_chars;
  });
  connection.on("file", ({ name, text }) => {
    if (!text.trim()) return say(`${name} is empty.`, true);
    ui.text.dispatchEvent(new CustomEvent("fileopen", { detail: text }));
    say(`Opened ${name}.`);
  });

  const open = (file) =>
    uploadText(file, maxChars).then(
      (content) => connection.send({ type: "file", ...content }),
      () => say(`Cannot read ${file.name}. Give a text file.`, true),
    );

  onChosen(ui.open, ui.file, open);
  root.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  root.addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    if (files.length > 1) say("Drop one file at a time.", true);
    else if (!takeOther(files[0])) open(files[0]);
  });
}
