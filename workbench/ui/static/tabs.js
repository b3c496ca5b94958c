// The row of tabs. It is one stop for the Tab key, and the arrow keys move along it.
import { recall, remember } from "./stored.js";

/** It starts on the tab that was chosen before a reload, with no call of `onShown`. */
export function wireTabs(root, list, onShown) {
  const tabs = [...list.children];
  const mark = (chosen) => {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      root.querySelector(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
    }
  };
  for (const [at, tab] of tabs.entries()) {
    tab.addEventListener("click", () => {
      mark(tab);
      remember("tab", tab.getAttribute("aria-controls"));
      onShown();
    });
    tab.addEventListener("keydown", (event) => {
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
      if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      const next = tabs.at(to % tabs.length);
      next.focus();
      next.click();
    });
  }
  mark(tabs.find((tab) => tab.getAttribute("aria-controls") === recall("tab")) ?? tabs[0]);
}
