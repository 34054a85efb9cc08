// Joins the user's file, what it imports and the SDK into one script.

import { existsSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative, resolve, sep } from "node:path";

import { BUNDLE } from "../src/guest/frames.js";
import { inputsOf, isIn, packageFolders, packageOf } from "./inputs.js";
import { Mistake, USE_SHELL } from "./mistake.js";

const ENTRY = "<entry>";
const REDIRECTED = "redirected";
const MAX_SHOWN_CODE = 120;

/** @param {Job} job @param {any} tools @returns {Promise<Bundled>} */
export async function bundle(job, tools) {
  const quoted = (/** @type {string} */ path) => JSON.stringify(resolve(job.sdk, path));
  const contents = `
    import ${quoted("src/guest/globals.js")};
    import { operatorOf } from ${quoted("src/guest/exports.js")};
    import * as exported from ${quoted(job.source)};
    export const operator = operatorOf(exported);`;
  const options = {
    stdin: { contents, resolveDir: job.root, sourcefile: ENTRY },
    absWorkingDir: job.root,
    outfile: BUNDLE,
    bundle: true,
    write: false,
    metafile: true,
    sourcemap: "external",
    sourcesContent: false,
    format: "esm",
    // The engine is SpiderMonkey, with a worker's globals.
    target: "firefox128",
    platform: "browser",
    conditions: ["gale-sandbox", "worker", "module"],
    define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
    loader: { ".txt": "text", ".csv": "text" },
    external: ["gale:*", "wasi:*"],
    // A local dependency is bundled from its own folder, but what it needs may be installed here.
    nodePaths: packageFolders(job.root),
    logLevel: "silent",
    plugins: [resolver(job)],
  };
  const { outputFiles, metafile } = await tools.build(options).catch((/** @type {any} */ error) => {
    throw error.errors?.length ? mistakeOf(error.errors, job) : error;
  });
  const [map, script] = outputFiles.map((/** @type {{ text: string }} */ file) => file.text);
  const table = lineTableOf(map, job, tools);
  const tableText = JSON.stringify(JSON.stringify(table));
  return {
    script: `${script}function galeLineTable() { return JSON.parse(${tableText}); }\n`,
    table,
    ...inputsOf(metafile, job),
  };
}

/** Finds the SDK, local dependencies, and the packages that Gale installed. @param {Job} job */
function resolver({ sdk, packages, links }) {
  const setup = (/** @type {any} */ build) => {
    build.onResolve({ filter: /^gale$/ }, () => ({ path: join(sdk, "src/index.js") }));
    build.onResolve(
      { filter: /^[^./#]/ },
      async (/** @type {any} */ { path, kind, resolveDir, pluginData }) => {
        if (pluginData === REDIRECTED || isIn(packages, resolveDir)) return undefined;
        const isLocal = existsSync(join(links, "node_modules", packageOf(path)));
        const from = isLocal && !resolveDir.split(sep).includes("node_modules") ? links : packages;
        if (!from) return undefined;
        const found = await build.resolve(path, { kind, resolveDir: from, pluginData: REDIRECTED });
        const isFound = found.errors.length === 0 && isIn(sep, found.path);
        return isFound ? found : undefined;
      },
    );
  };
  return { name: "gale", setup };
}

/** A file as its user knows it, or null for Gale's own. @param {string} file @param {Job} job */
function nameOf(file, { root, sdk }) {
  const path = resolve(root, file);
  if (isIn(sdk, path) || path.endsWith(ENTRY)) return null;
  return relative(root, path).replace(/^.*node_modules\//, "");
}

/** @param {string} text @param {Job} job @param {any} tools */
function lineTableOf(text, job, { eachMapping, TraceMap }) {
  const map = new TraceMap(text);
  /** @type {string[]} */
  const sources = map.resolvedSources;
  const indexes = new Map(sources.map((source, index) => [source, index]));
  /** @type {number[][]} */
  const lines = [];
  eachMapping(
    map,
    (/** @type {any} */ { generatedLine, generatedColumn, source, originalLine }) => {
      const [spans, file] = [(lines[generatedLine - 1] ??= []), indexes.get(source)];
      if (file === undefined || (spans.at(-2) === file && spans.at(-1) === originalLine)) return;
      spans.push(generatedColumn, file, originalLine);
    },
  );
  return { files: sources.map((source) => nameOf(decodeURIComponent(source), job)), lines };
}

/** @param {{ text: string, location: any }[]} errors @param {Job} job */
function mistakeOf(errors, job) {
  const missingIn = (/** @type {string} */ text) =>
    /^Could not resolve "(.*)"/.exec(text)?.[1] ?? "";
  const native = errors.find(({ text }) => isBuiltin(missingIn(text)) || /\.node\b/.test(text));
  const { text, location } = native ?? errors[0];
  const [missing, file] = [missingIn(text), location && nameOf(location.file, job)];
  const code = location?.lineText.trim().slice(0, MAX_SHOWN_CODE);
  const place = file ? `\n  at ${file}:${location.line}: ${code}` : "";
  if (native) {
    return new Mistake(
      `${missing ? `\`${missing}\`` : "a native addon"} cannot work in the sandbox${place}`,
      USE_SHELL,
    );
  }
  if (/^[^./#]/.test(missing)) {
    const help =
      "list it under `dependencies` in package.json; if it needs Node itself, use `shell:`";
    return new Mistake(`there is no package \`${missing}\`${place}`, help);
  }
  const more = errors.length > 1 ? `; ${errors.length - 1} more follow it` : "";
  return new Mistake(text + place, `fix that error${more}`);
}
