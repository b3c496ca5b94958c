// The speech as a file to play again or download, with its subtitles.

/** A clip that is not `isWhole` says so, on the page and in its files' names. */
export function showClip(root, wav, { subtitles = {}, isWhole }) {
  const audio = root.querySelector("audio");
  const [link, ...subtitleLinks] = root.querySelectorAll("a");
  const name = isWhole ? "speech" : "speech-incomplete";
  URL.revokeObjectURL(audio.src);
  audio.src = link.href = URL.createObjectURL(wav);
  audio.ariaLabel = isWhole ? "The finished clip" : "The incomplete clip";
  link.download = `${name}.wav`;
  for (const each of subtitleLinks) {
    const suffix = each.download.slice(-4);
    const text = subtitles[suffix];
    URL.revokeObjectURL(each.href);
    each.hidden = !text;
    each.download = name + suffix;
    if (text) each.href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  }
  root.querySelector("strong").hidden = isWhole;
  root.hidden = false;
}
