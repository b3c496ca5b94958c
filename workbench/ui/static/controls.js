// The Live tab's controls of the engine in view: the crowd, the policy and the memory budget.
import { make, showBytes } from "./dom.js";

const MIB = 2 ** 20;
const SETTLE_MS = 700; // frames already on their way must not undo what the user has just set
const CONFIRM_MS = 5000; // how long the server may take to show it, as after a backlog of frames
const POLICY_HINTS = new Map([
  ["deadline", "Listeners about to run dry, then those with no audio yet, then the rest"],
  ["round-robin", "Every request in turn"],
  ["fcfs", "First come, first served: each request to completion"],
]);

/** `onSize` is called with the crowd's size, whoever has set it. */
export function wireCrowd(ui, connection, onSize) {
  const show = () => {
    const size = Number(ui.crowd.value);
    ui.crowdValue.textContent = `${size} listener${size === 1 ? "" : "s"}`;
    ui.rush.disabled = size === 0 || !connection.isOpen;
    onSize(size);
  };
  let limits;
  connection.on("hello", (hello) => {
    limits = hello;
  });
  connection.on("frame", ({ memory }) => {
    ui.crowd.max = memory.simulated ? limits.max_simulated_listeners : limits.max_listeners;
  });
  connection.on("closed", show);
  const touch = follow(connection, {
    message: () => ({ type: "crowd", size: Number(ui.crowd.value) }),
    isApplied: ({ crowd }) => crowd === Number(ui.crowd.value),
    show: ({ crowd }) => {
      ui.crowd.value = crowd;
      show();
    },
  });
  const onMoved = () => {
    touch();
    show();
  };
  ui.crowd.addEventListener("input", onMoved);
  if (ui.crowd.value !== ui.crowd.defaultValue) onMoved(); // before this module had loaded
}

export function wirePolicy(ui, connection) {
  const choice = (value) => {
    const input = make("input", { type: "radio", name: "wb-policy", value });
    return make("label", { title: POLICY_HINTS.get(value) ?? value }, input, value);
  };
  const chosen = () => ui.policy.querySelector(":checked")?.value;
  const touch = follow(connection, {
    message: () => ({ type: "policy", name: chosen() }),
    isApplied: ({ policy }) => policy === chosen(),
    show: ({ policy, policies }) => {
      const shown = [...ui.policy.elements].map(({ value }) => value);
      if (String(shown) !== String(policies)) ui.policy.replaceChildren(...policies.map(choice));
      for (const input of ui.policy.elements) input.checked = input.value === policy;
    },
  });
  ui.policy.addEventListener("change", touch);
}

/** The slider runs from the least that serves one request, up to the engine's own budget. */
export function wireBudget(ui, connection) {
  const slider = ui.budget;
  let isOwner;
  let most;
  let least;
  let total;
  // All of the effect is in the last few MiB, so the scale is logarithmic in what is spare.
  const span = () => Math.log1p(Math.max(1, most - least) / MIB);

  connection.on("hello", (hello) => {
    most = hello.most_memory_bytes;
    isOwner = hello.is_owner;
  });
  connection.on("frame", (frame) => {
    slider.parentElement.hidden = !isOwner || "simulation" in frame; // it is the shared engine's
    // With replicas, the slider sets the budget of each.
    const each = frame.replicas?.flatMap(({ reading }) => reading?.budget ?? []) ?? [];
    const budgets = each.length ? each : [frame.budget];
    least = Math.max(...budgets.map(({ least_bytes }) => least_bytes));
    total = budgets[0].total_bytes;
    ui.budgetValue.textContent = showBytes(total) + (each.length ? " each" : "");
  });
  const touch = follow(connection, {
    message: () => {
      const bytes = Math.round(least + MIB * Math.expm1((slider.value / 100) * span()));
      return { type: "budget", bytes: slider.value === slider.max ? null : bytes };
    },
    isApplied: () => true, // the server may round it, or raise it
    show: () => {
      slider.value = (100 * Math.log1p(Math.max(0, total - least) / MIB)) / span();
    },
  });
  slider.addEventListener("input", touch);
}

/** Tells a visitor what the owner's page has, and how to get it. */
export function wireOwnerNote(ui, connection) {
  const notes = [ui.budget, ui.labForm].map((control) => {
    const note = make("small", { hidden: true, className: "wb-owner-note" });
    control.closest(".wb-card").append(note);
    return note;
  });
  connection.on("hello", ({ is_owner, is_public }) => {
    const how = is_public
      ? "A public server has no owner, so start one of your own for those."
      : "To be the owner, open the link with ?token= that the server printed when it last " +
        "started, or app.owner_url in Python.";
    for (const note of notes) {
      note.hidden = is_owner;
      note.textContent = `Only the owner sets the memory budget, tunes, or tests other servers. ${how}`;
    }
  });
}

/** Keeps a control at the server's value, and returns the function to call when the user moves it.
 * A move is sent as soon as there is a connection, and stays until the server applies or refuses it. */
function follow(connection, { message, isApplied, show }) {
  let isUnsent = false;
  let isAnswered = true;
  let sentAt = -Infinity;
  const touch = () => {
    isUnsent = !connection.isOpen;
    if (isUnsent) return;
    [isAnswered, sentAt] = [false, performance.now()];
    connection.send(message());
  };
  connection.on("error", () => {
    isAnswered = true;
  });
  connection.on("frame", (frame) => {
    if (isUnsent) return touch();
    const ageMs = performance.now() - sentAt;
    isAnswered ||= isApplied(frame) || ageMs >= CONFIRM_MS;
    if (isAnswered && ageMs >= SETTLE_MS) show(frame);
  });
  return touch;
}
