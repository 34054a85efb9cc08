// The user's files that a bundle was made from, and the paths whose change would make it another.

import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";

/** What the bundler tries after a path, in place of or in front of the file that it found. */
const ENDINGS = ["", ".tsx", ".ts", ".jsx", ".js", ".json"].concat(
  ["package.json", "index.ts", "index.js"].map((name) => sep + name),
);

/** @param {any} metafile esbuild's @param {Job} job */
export function inputsOf(metafile, job) {
  const [sources, lookups] = [/** @type {string[]} */ ([]), new Set()];
  for (const [input, { imports }] of Object.entries(metafile.inputs)) {
    const path = resolve(job.root, input);
    if (isIn(job.sdk, path) || isIn(job.packages, path) || !existsSync(path)) continue;
    sources.push(path);
    if (path.split(sep).includes("node_modules")) continue;
    for (const { original, external } of imports) {
      // The SDK is always the one that the binary carries.
      if (!original || external || packageOf(original) === "gale") continue;
      placesOf(original, dirname(path)).forEach((it) => lookups.add(it));
    }
  }
  for (const folder of new Set(sources.flatMap((path) => foldersFrom(dirname(path))))) {
    if (folder.split(sep).includes("node_modules")) continue;
    for (const name of ["tsconfig.json", "jsconfig.json"]) addBases(join(folder, name), lookups);
  }
  return { sources, lookups: [...lookups] };
}

/**
 * The bundler names a file by where its links lead, so these paths are all that shows a link to
 * have been pointed elsewhere.
 * @param {string} specifier @param {string} folder the importer's
 */
function placesOf(specifier, folder) {
  if (!/^[./]/.test(specifier)) {
    return packageFolders(folder).map((it) => join(it, packageOf(specifier), "package.json"));
  }
  const path = resolve(folder, specifier);
  return [path.replace(/\.(m?)js$/, ".$1ts"), ...ENDINGS.map((ending) => path + ending)];
}

/** Adds the files that a tsconfig.json extends. @param {string} file @param {Set<string>} found */
function addBases(file, found) {
  if (!existsSync(file)) return;
  // It is not parsed, since it may have comments and trailing commas.
  const bases = /"extends"\s*:\s*(\[[^\]]*\]|"[^"]*")/.exec(readFileSync(file, "utf8"))?.[1] ?? "";
  for (const [, base] of bases.matchAll(/"([./][^"]*)"/g)) {
    const path = resolve(dirname(file), base.endsWith(".json") ? base : `${base}.json`);
    if (!found.has(path)) addBases(path, found.add(path));
  }
}

/** The package that an import such as `@scope/name/file` is from. @param {string} specifier */
export function packageOf(specifier) {
  return specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
}

/** Each `node_modules` in which an import from this folder is sought. @param {string} folder */
export function packageFolders(folder) {
  return foldersFrom(folder).map((it) => join(it, "node_modules"));
}

/** This folder and all above it. @param {string} folder @returns {string[]} */
function foldersFrom(folder) {
  return folder === dirname(folder) ? [folder] : [folder, ...foldersFrom(dirname(folder))];
}

/** @param {string | null} folder @param {string} path */
export function isIn(folder, path) {
  return folder !== null && join(path, sep).startsWith(join(folder, sep));
}
