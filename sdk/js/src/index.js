// The public surface. ../types/index.d.ts documents it.

export { env, readFile, readTextFile, writeFile } from "./allowed.js";
export { Decimal } from "./decimal.js";
export { Refused, Reject, Retry, Unanswered } from "./errors.js";
export { log } from "./log.js";
export { BatchBolt, Bolt, Next, Spout } from "./operators.js";
export { Time } from "./time.js";
