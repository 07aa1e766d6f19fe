// Detects that the user is reading or operating a list, during which its rows must not move.

import { showToast } from "./widgets.js";

// A pointer that rests on a wall display must not lock the list for ever.
const IDLE_TIMEOUT_MS = 60_000;
// A finger does not hover, so a tap this soon after a reflow was aimed at the previous layout.
const REACTION_TIME_MS = 700;

export function createInteractionLock(list) {
  let [lastInputMs, lastReflowMs, isTouch] = [-Infinity, -Infinity, false];
  for (const type of ["pointermove", "pointerdown", "keydown", "focusin"]) {
    list.addEventListener(type, ({ pointerType }) => {
      lastInputMs = performance.now();
      if (type !== "focusin") isTouch = pointerType === "touch";
    });
  }
  list.addEventListener("click", (event) => {
    if (!isTouch || performance.now() - lastReflowMs > REACTION_TIME_MS) return;
    event.preventDefault();
    event.stopPropagation();
    showToast("The list moved as you tapped, so nothing was changed. Tap again.");
  }, { capture: true });
  return {
    get isLocked() {
      if (!list.firstChild) return false;
      if (list.getBoundingClientRect().top < 0 || document.querySelector("dialog[open]")) return true;
      return performance.now() - lastInputMs < IDLE_TIMEOUT_MS && (isTouch || list.matches(":hover, :has(:focus-visible)"));
    },
    recordReflow: () => (lastReflowMs = performance.now()),
    release: () => (lastInputMs = -Infinity),
  };
}
