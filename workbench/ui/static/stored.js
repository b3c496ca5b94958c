// What the visitor has typed and chosen, kept across a reload and Back.
// Each tab keeps its own, and it goes when the tab is closed. Never store a key or a password.

const PREFIX = "tts-workbench.v1.";

/** The value that was last remembered under a name, or undefined. */
export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name)) ?? undefined;
  } catch {
    return undefined; // Storage is forbidden in this frame.
  }
}

/** Keep a JSON value under a name, or forget the name if the value is undefined. */
export function remember(name, value) {
  try {
    // Removed first, so that a value too large to keep does not leave an older one in its place.
    sessionStorage.removeItem(PREFIX + name);
    if (value !== undefined) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // Storage is full or forbidden. The page works without it.
  }
}

/** Restore a form control's value now, and remember it whenever it fires `input` or `change`. */
export function keep(name, control) {
  const field = control.type === "checkbox" || control.type === "radio" ? "checked" : "value";
  const kept = recall(name);
  const offered = !control.options || [...control.options].some((option) => option.value === kept);
  if (kept !== undefined && offered && kept !== control[field]) {
    control[field] = kept;
    for (const type of ["input", "change"])
      control.dispatchEvent(new Event(type, { bubbles: true }));
  }
  for (const type of ["input", "change"])
    control.addEventListener(type, () => remember(name, control[field]));
}
