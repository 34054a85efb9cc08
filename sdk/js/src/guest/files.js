import { getDirectories } from "wasi:filesystem/preopens@0.2.10";

import { clock } from "../clock.js";
import { CHUNK_BYTES, readAll } from "./chunks.js";

/** @import { Descriptor } from "wasi:filesystem/preopens@0.2.10" */

const OUTSIDE = "it is not under this component's `allow.dirs`";

/** @type {Record<string, string>} */
const CAUSES = { "no-entry": "there is no such file", "not-permitted": OUTSIDE };

/** @type {{ folder: Descriptor, steps: string[] }[] | undefined} */
let allowed;

/** @param {string} path */
export function readFile(path) {
  return withFile(path, "read", (file) =>
    readAll((offset) => file.read(BigInt(CHUNK_BYTES), BigInt(offset))[0]),
  );
}

/** @param {string} path @param {Uint8Array} bytes */
export function writeFile(path, bytes) {
  withFile(path, "write", (file) => {
    for (let offset = 0; offset < bytes.length;) {
      offset += Number(file.write(bytes.slice(offset, offset + CHUNK_BYTES), BigInt(offset)));
    }
  });
}

/**
 * @template T
 * @param {string} path @param {"read" | "write"} verb @param {(file: Descriptor) => T} use
 */
function withFile(path, verb, use) {
  clock.lookSoon();
  const steps = stepsOf(path);
  allowed ??= getDirectories().map(([folder, name]) => ({ folder, steps: stepsOf(name) }));
  const [nearest] = allowed
    .filter((it) => it.steps.every((step, place) => step === steps[place]))
    .sort((a, b) => b.steps.length - a.steps.length);
  if (!nearest) throw new Error(`cannot ${verb} ${path}: ${OUTSIDE}`);
  const below = steps.slice(nearest.steps.length).join("/") || ".";
  const anew = { create: verb === "write", truncate: verb === "write" };
  let file;
  try {
    file = nearest.folder.openAt({ symlinkFollow: true }, below, anew, { [verb]: true });
    return use(file);
  } catch (error) {
    const code = /** @type {{ payload?: string }} */ (error).payload;
    throw code ? new Error(`cannot ${verb} ${path}: ${CAUSES[code] ?? code}`) : error;
  } finally {
    file?.[Symbol.dispose]();
  }
}

/** The first is where the path starts. @param {string} path */
function stepsOf(path) {
  return [path.startsWith("/") ? "/" : ".", ...path.split("/").filter((it) => it && it !== ".")];
}
