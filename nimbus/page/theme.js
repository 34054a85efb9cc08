// The page follows the system's light or dark, until the user picks the other.

import { h, redraw } from "./dom.js";

const KEY = "gale-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

const system = () => (systemIsDark.matches ? "dark" : "light");
const other = () => ((root.dataset.theme ?? system()) === "dark" ? "light" : "dark");

/** @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch {
    // A browser may refuse storage. The choice then lasts until a reload.
  }
}

export function restoreTheme() {
  systemIsDark.addEventListener("change", redraw);
  withStorage(() => {
    const saved = localStorage.getItem(KEY);
    if (saved) root.dataset.theme = saved;
  });
}

function toggle() {
  const theme = other();
  if (theme === system()) delete root.dataset.theme;
  else root.dataset.theme = theme;
  withStorage(() =>
    root.dataset.theme ? localStorage.setItem(KEY, theme) : localStorage.removeItem(KEY),
  );
  redraw();
}

export function themeButton() {
  return h("button.quiet", { onclick: toggle }, other() === "dark" ? "Dark theme" : "Light theme");
}
