// Builds one file. toolchains/src/js gives it a job as JSON, and reads the report that it writes.

import { writeFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

import { bundle } from "./bundle.js";
import { componentOf } from "./component.js";
import { Mistake } from "./mistake.js";

const job = JSON.parse(process.argv[2]);
const tools = await import(pathToFileURL(job.tools).href);
let report;
try {
  const bundled = await bundle(job, tools);
  const { sources, lookups } = bundled;
  report = { built: { module: await componentOf(bundled, job, tools), sources, lookups } };
} catch (error) {
  if (!(error instanceof Mistake)) throw error;
  report = { mistake: { cause: error.message, help: error.help } };
}
await writeFile(job.report, JSON.stringify(report));
