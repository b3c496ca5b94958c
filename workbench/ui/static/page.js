// The page: connects the controls, the socket, the player and the live view.
import { BankTab } from "./bank.js";
import { wireBudget } from "./budget.js";
import { Connection } from "./connection.js";
import { acceptFiles } from "./files.js";
import { LabTab } from "./lab.js";
import { LiveView, loadPlotly } from "./live-view.js";
import { VoicePicker } from "./picker.js";
import { MemoryTab } from "./planner.js";
import { Speaker } from "./speaker.js";

const POLICY_HINTS = {
  deadline: "Listeners about to run dry, then those with no audio yet, then the rest",
  "round-robin": "Every request in turn",
  fcfs: "First come, first served: each request to completion",
};
const SETTLE_MS = 700; // frames already on their way must not undo what the user has just set

export async function start(root) {
  const ui = Object.fromEntries(
    [...root.querySelectorAll("[data-ref]")].map((element) => [element.dataset.ref, element]),
  );
  const plotly = await loadPlotly(new URL("../plotly.min.js", import.meta.url));
  const connection = new Connection(new URL("../live", import.meta.url));
  const picker = new VoicePicker(ui, connection);
  const speaker = new Speaker(ui, connection, picker);
  const view = new LiveView(ui.view, plotly, speaker);
  const bank = new BankTab(ui, connection, (voice) => speaker.speak({ voice }));
  const planner = new MemoryTab(ui, connection, picker);
  const lab = new LabTab(ui, connection, picker, plotly);
  const say = (...news) => speaker.say(...news);
  acceptFiles(
    root,
    ui,
    connection,
    say,
    (file) => bank.takeClip(file) || planner.takeProfile(file) || lab.takeFile(file),
  );
  wireBudget(ui, connection);
  ui.tabs.addEventListener("click", ({ target }) => {
    if (target.role !== "tab") return;
    for (const tab of ui.tabs.children) {
      tab.ariaSelected = String(tab === target);
      root.querySelector(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== target;
    }
    picker.refresh(); // another page or a command may have saved a voice
    if (ui.planForm.checkVisibility()) planner.ask();
  });
  const tick = (name) => root.querySelector(`[data-guide=${name}]`).classList.add("done");
  let touchedAt = -Infinity;

  const showCrowd = () => {
    const size = Number(ui.crowd.value);
    ui.crowdValue.textContent = `${size} listener${size === 1 ? "" : "s"}`;
    ui.rush.disabled = size === 0 || !connection.isOpen;
    if (size >= 15) tick("crowd");
  };
  ui.crowd.addEventListener("input", () => {
    touchedAt = performance.now();
    connection.send({ type: "crowd", size: Number(ui.crowd.value) });
    showCrowd();
  });
  ui.policy.addEventListener("change", ({ target }) => {
    touchedAt = performance.now();
    connection.send({ type: "policy", name: target.value });
  });
  ui.speak.addEventListener("click", () => tick("speak"));
  ui.rush.addEventListener("click", () => {
    speaker.speak({ rush: true });
    if (ui.policy.querySelector(":checked")?.value === "fcfs") tick("rush");
  });

  connection.on("hello", (hello) => {
    ui.machine.textContent = `${hello.device} · ${hello.dtype}`;
    ui.machine.classList.add("live");
    ui.machine.title = connection.isFallback ? "Over plain HTTP: no WebSocket got through" : "";
    ui.publicNote.hidden = !hello.is_public;
    ui.crowd.max = hello.max_listeners;
    ui.policy.replaceChildren(...hello.policies.map(policyChoice));
    view.reset(hello);
  });
  connection.on("frame", (frame) => {
    view.add(frame);
    if (performance.now() - touchedAt < SETTLE_MS) return;
    ui.crowd.value = frame.crowd;
    showCrowd();
    for (const input of ui.policy.elements) input.checked = input.value === frame.policy;
  });
  connection.on("closed", () => {
    ui.machine.textContent = "reconnecting…";
    ui.machine.classList.remove("live");
    showCrowd();
  });
}

function policyChoice(name) {
  const label = Object.assign(document.createElement("label"), { title: POLICY_HINTS[name] ?? "" });
  const input = { type: "radio", name: "wb-policy", value: name };
  label.append(Object.assign(document.createElement("input"), input), name);
  return label;
}
