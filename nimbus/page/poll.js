// The page's one clock.

const PERIOD_MS = 1000;

let wake = () => {};
let isWanted = false;

/** Has the next refresh begin at once, or as soon as the present one ends. */
export function refreshNow() {
  isWanted = true;
  wake();
}

/**
 * Calls `refresh` once a second while the page is visible, and never twice at once.
 * @param {() => Promise<void>} refresh
 */
export async function poll(refresh) {
  document.addEventListener("visibilitychange", refreshNow);
  for (;;) {
    const due = performance.now() + PERIOD_MS;
    isWanted = false;
    if (!document.hidden) await refresh();
    if (isWanted) continue;
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, due - performance.now());
    });
  }
}
