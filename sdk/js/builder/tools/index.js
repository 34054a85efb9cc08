// Lies beside the installed packages, so that the builder can import them from elsewhere.

export { eachMapping, TraceMap } from "@jridgewell/trace-mapping";
export { build } from "esbuild";

/** It is slow to load, and not every build needs it. */
export const loadComponentizer = () => import("@bytecodealliance/componentize-js");
