// Snapshots the engine with a bundle loaded. That is slow, so the latest results are kept.

import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { BUNDLE, userFrames } from "../src/guest/frames.js";
import { Mistake, USE_SHELL } from "./mistake.js";

const KEPT_COMPONENTS = 16;

const WORLD = `
world js {
    include guest;
    import wasi:cli/environment@0.2.10;
    import wasi:filesystem/preopens@0.2.10;
}
`;

const NEEDS_NODE =
  /Dynamic require|\b(process|Buffer|require|__dirname|WebAssembly) is not defined/;

/** Gives its path. @param {Bundled} bundled @param {Job} job @param {any} tools */
export async function componentOf(bundled, job, tools) {
  const witWorld = job.wit + WORLD + (await readFile(new URL("wasi.wit", import.meta.url), "utf8"));
  const key = createHash("sha256")
    .update(job.tools + witWorld + bundled.script)
    .digest("hex");
  const path = join(job.components, `${key}.wasm`);
  const now = new Date();
  const isKept = await utimes(path, now, now).then(
    () => true,
    () => false,
  );
  if (isKept) return path;

  const component = await componentize(bundled, witWorld, job, tools);
  await mkdir(job.components, { recursive: true });
  const unfinished = join(job.components, randomUUID());
  await writeFile(unfinished, component);
  await rename(unfinished, path);
  await removeOldest(job.components);
  return path;
}

/** @param {Bundled} bundled @param {string} witWorld @param {Job} job @param {any} tools */
async function componentize({ script, table }, witWorld, job, tools) {
  await writeFile(join(job.folder, BUNDLE), script);
  const { componentize } = await tools.loadComponentizer();
  try {
    const { component } = await componentize({
      sourcePath: join(job.folder, BUNDLE),
      witWorld,
      worldName: "js",
      disableFeatures: ["http", "fetch-event"],
    });
    return component;
  } catch (error) {
    throw topLevelMistake(String(error), table) ?? error;
  }
}

/** @param {string} report the engine's @param {Bundled["table"]} table */
function topLevelMistake(report, table) {
  const thrown = /Exception while evaluating top-level script\n(?:\S+:\d+:\d+ )?(.*)/.exec(report);
  if (!thrown) return undefined;
  const cause = [thrown[1], ...new Set(userFrames(report, table))].join("\n  at ");
  const help = "a file's top level runs when it is built, in the sandbox";
  return new Mistake(cause, NEEDS_NODE.test(cause) ? USE_SHELL : help);
}

/** @param {string} folder */
async function removeOldest(folder) {
  const files = [];
  for (const path of (await readdir(folder)).map((name) => join(folder, name))) {
    // Another build may be removing it.
    files.push({
      path,
      used: await stat(path).then(
        ({ mtimeMs }) => mtimeMs,
        () => 0,
      ),
    });
  }
  files.sort((a, b) => b.used - a.used);
  for (const { path } of files.slice(KEPT_COMPONENTS)) await rm(path, { force: true });
}
