// The Memory budget slider, from the least that serves one request up to the engine's own budget.
import { showBytes } from "./dom.js";

const MIB = 2 ** 20;
const SETTLE_MS = 700;

export function wireBudget(ui, connection) {
  const slider = ui.budget;
  let most;
  let least;
  let touchedAt = -Infinity;
  // All of the effect is in the last few MiB, so the scale is logarithmic in what is spare.
  const span = () => Math.log1p(Math.max(1, most - least) / MIB);

  connection.on("hello", (hello) => {
    most = hello.most_memory_bytes;
    slider.parentElement.hidden = !hello.is_owner;
  });
  connection.on("frame", (frame) => {
    const budgets = (frame.replicas ?? [{ reading: frame }]).flatMap(
      (r) => r.reading?.budget ?? [],
    );
    const [budget] = budgets;
    if (!budget) return;
    least = Math.max(...budgets.map(({ least_bytes }) => least_bytes));
    ui.budgetValue.textContent = showBytes(budget.total_bytes) + (frame.replicas ? " each" : "");
    if (performance.now() - touchedAt < SETTLE_MS) return;
    slider.value = (100 * Math.log1p(Math.max(0, budget.total_bytes - least) / MIB)) / span();
  });
  slider.addEventListener("input", () => {
    touchedAt = performance.now();
    const bytes = Math.round(least + MIB * Math.expm1((slider.value / 100) * span()));
    connection.send({ type: "budget", bytes: slider.value === slider.max ? null : bytes });
  });
}
