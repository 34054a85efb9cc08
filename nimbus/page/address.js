// What the user has chosen on a screen. It is kept in the address, so Reload and Back keep it too.

function split() {
  const [path, query] = location.hash.split("?");
  return { path: path || "#/", choices: new URLSearchParams(query) };
}

/** @type {(path: string, choices: URLSearchParams) => void} */
const replace = (path, choices) =>
  history.replaceState(null, "", choices.size ? `${path}?${choices}` : path);

/** @param {string} name */
export const chosen = (name) => split().choices.get(name);

/**
 * @param {string} name
 * @param {string | null} value
 */
export function choose(name, value) {
  const { path, choices } = split();
  if (value === null) choices.delete(name);
  else choices.set(name, value);
  replace(path, choices);
}

/** Changes the path, and keeps the choices. @param {string} path */
export const moveTo = (path) => replace(path, split().choices);
