// What `allow.env` and `allow.dirs` give.

import * as host from "#host";

export { env, readFile } from "#host";

/** @param {string} path */
export function readTextFile(path) {
  const bytes = host.readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new TypeError(`cannot read ${path}: it is not UTF-8`);
  }
}

/** @param {string} path @param {Uint8Array | string} contents */
export function writeFile(path, contents) {
  const bytes = typeof contents === "string" ? new TextEncoder().encode(contents) : contents;
  if (!(bytes instanceof Uint8Array)) throw new TypeError("give a string or a Uint8Array to write");
  host.writeFile(path, bytes);
}
