// The page: connects the controls, the socket, the player and the live view.
import { BankTab } from "./bank.js";
import { Connection, forgetVisitor } from "./connection.js";
import { wireConnectionNotice } from "./connection-notice.js";
import { wireBudget, wireCrowd, wireOwnerNote, wirePolicy } from "./controls.js";
import { make } from "./dom.js";
import { Experiments } from "./experiments.js";
import { acceptFiles } from "./files.js";
import { Hardware } from "./hardware.js";
import { HistoryTab } from "./history.js";
import { LabTab } from "./lab.js";
import { LiveView, loadPlotly } from "./live-view.js";
import { VoicePicker } from "./picker.js";
import { MemoryTab } from "./planner.js";
import { Questions } from "./questions.js";
import { SizingForm } from "./sizing.js";
import { Speaker } from "./speaker.js";
import { wireTabs } from "./tabs.js";
import { wireZeroGpu } from "./zero-gpu.js";

export async function start(root, { hasKey }) {
  const ui = Object.fromEntries(
    [...root.querySelectorAll("[data-ref]")].map((element) => [element.dataset.ref, element]),
  );
  const plotly = await loadPlotly(new URL("../plotly.min.js", import.meta.url));
  const connection = new Connection(liveUrl());
  wireConnectionNotice(root.querySelector(".wb"), connection);
  addLinks(root.querySelector(".wb-running"), hasKey, () => !ui.publicNote.hidden);
  const questions = new Questions((message) => connection.send(message));
  connection.on("answer", (reply) => questions.receive(reply));
  connection.on("closed", () => questions.failAll("The connection was lost."));
  const hardware = new Hardware(ui, connection);
  const picker = new VoicePicker(ui, connection, hardware);
  const speaker = new Speaker(ui, connection, picker, hardware);
  new Experiments(ui, connection, hardware, speaker);
  new SizingForm(ui, connection, plotly);
  const view = new LiveView(ui.view, plotly, speaker, (serial) =>
    questions.about({ serial, simulation: hardware.simulation }),
  );
  const bank = new BankTab(ui, connection, (voice, onError) => speaker.speak({ voice, onError }));
  const planner = new MemoryTab(ui, connection, picker);
  const lab = new LabTab(ui, connection, picker, plotly);
  const history = new HistoryTab(ui, connection, questions, plotly);
  const say = (...args) => speaker.say(...args);
  acceptFiles(
    root,
    ui,
    connection,
    say,
    (file) => bank.takeClip(file) || planner.takeProfile(file) || lab.takeFile(file),
  );
  wireTabs(root, ui.tabs, () => {
    picker.refresh(); // another page or a command may have saved a voice
    if (ui.planForm.checkVisibility()) planner.ask();
    history.refresh();
  });

  const tick = (name) => root.querySelector(`[data-guide=${name}]`).classList.add("done");
  wireCrowd(ui, connection, (size) => size >= 15 && tick("crowd"));
  wirePolicy(ui, connection);
  wireBudget(ui, connection);
  wireOwnerNote(ui, connection);
  wireZeroGpu(connection);
  ui.speak.addEventListener("click", () => tick("speak"));
  ui.rush.addEventListener("click", () => {
    speaker.speak({ rush: true });
    if (ui.policy.querySelector(":checked")?.value === "fcfs") tick("rush");
  });

  let ownDevice;
  const showDevice = () => {
    ui.machine.textContent = hardware.card ? `sim:${hardware.card}` : ownDevice;
  };
  connection.on("hello", (hello) => {
    ownDevice = `${hello.device} · ${hello.dtype}`;
    showDevice();
    ui.machine.classList.add("live");
    ui.machine.title = connection.isFallback ? "Over plain HTTP: no WebSocket got through" : "";
    ui.publicNote.hidden = !hello.is_public;
    view.reset(hello);
  });
  hardware.onChange(() => {
    view.restart();
    showDevice();
  });
  connection.on("frame", (frame) => hardware.isCurrent(frame) && view.add(frame));
  connection.on("closed", () => {
    ui.machine.textContent = connection.isSignedOut ? "signed out" : "reconnecting…";
    ui.machine.classList.remove("live");
  });
}

function addLinks(parent, hasKey, isPublic) {
  const link = (name, onclick) => make("button", { type: "button", onclick }, name);
  // Gradio's footer is hidden, so that the page fits the window.
  const links = [link("Use via API", () => document.querySelector("footer .show-api").click())];
  if (hasKey) links.push(link("Sign out", () => signOut(isPublic())));
  parent.append(make("nav", { className: "wb-links" }, ...links));
}

/** What the visitor typed goes too, since the next person at this tab must not find it. */
function signOut(isPublic) {
  if (isPublic) {
    if (!confirm("Signing out also forgets any voices that you saved here.")) return;
    forgetVisitor();
  }
  const action = new URL("../../sign-out", import.meta.url);
  addEventListener("pagehide", () => sessionStorage.clear());
  document.body.appendChild(make("form", { method: "post", action, hidden: true })).submit();
}

/** A notebook's frame may get no cookies, so it has the owner's token in its fragment. */
function liveUrl() {
  const url = new URL("../live", import.meta.url);
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) url.searchParams.set("token", token);
  return url;
}
