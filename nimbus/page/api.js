// Every request that the page makes.

import * as session from "./session.js";

/** After this long, a Nimbus that has not answered a question counts as out of reach. */
const PATIENCE_MS = 5000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const isOutage = (error) =>
  error instanceof ApiError && (error.status === 0 || error.status > 500);

/** @param {unknown} error */
export const isUnanswered = (error) => error instanceof ApiError && error.status === 0;

/** @param {unknown} error */
export const wantsToken = (error) => error instanceof ApiError && error.status === 401;

/** @type {(token: string | null) => Record<string, string>} */
const bearing = (token) => (token ? { authorization: `Bearer ${token}` } : {});

/**
 * Keeps the digits of an int that a double would round.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepDigits(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}

/**
 * @param {string} path
 * @param {RequestInit} init
 * @param {typeof keepDigits} [reviver]
 */
async function request(path, init, reviver) {
  const headers = { ...bearing(session.token()), ...init.headers };
  let response, text;
  try {
    response = await fetch(`api/v1/${path}`, { cache: "no-store", ...init, headers });
    text = await response.text();
  } catch {
    throw new ApiError(0, "It does not answer.");
  }
  if (response.ok) return JSON.parse(text, reviver);
  const isJson = response.headers.get("content-type")?.includes("json");
  const why = isJson ? JSON.parse(text).error : `It answered with status ${response.status}.`;
  throw new ApiError(response.status, why);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} [query]
 * @param {typeof keepDigits} [reviver]
 */
function get(path, query = {}, reviver) {
  const pairs = Object.entries(query).filter(([, value]) => value !== null);
  const search = new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]));
  const url = pairs.length ? `${path}?${search}` : path;
  return request(url, { signal: AbortSignal.timeout(PATIENCE_MS) }, reviver);
}

/**
 * By default it has no time limit, since a rebalance answers only when it has drained.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
function post(path, body = {}, signal) {
  const headers = { "content-type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body), signal });
}

/** @param {string} name */
const at = (name) => `topologies/${encodeURIComponent(name)}`;

/** @type {() => Promise<Api.Cluster>} */
export const cluster = () => get("cluster");

/** @type {(token: string) => Promise<Api.Cluster>} */
export const clusterAs = (token) => request("cluster", { headers: bearing(token) });

/** @type {() => Promise<Api.Summary[]>} */
export const topologies = () => get("topologies");

/** @type {(name: string) => Promise<Api.Topology>} */
export const topology = (name) => get(at(name));

/** @type {(name: string, component: string | null) => Promise<Api.Task[]>} */
export const tasks = (name, component) => get(`${at(name)}/tasks`, { component });

/** @type {(name: string, after: string | null) => Promise<{ cursor: string, points: Api.Point[] }>} */
export const history = (name, after) => get(`${at(name)}/history`, { after });

/** @type {(name: string) => Promise<Api.ErrorGroup[]>} */
export const errors = (name) => get(`${at(name)}/errors`);

/** @type {(name: string, search: Api.Search) => Promise<Api.Log>} */
export const logs = (name, search) => get(`${at(name)}/logs`, search);

/** @type {(name: string, search: Api.Search) => Promise<{ letters: Api.DeadLetter[], next: string | null }>} */
export const deadLetters = (name, search) =>
  get(`${at(name)}/dead-letters/search`, search, keepDigits);

/** @type {(name: string, id: string) => Promise<Api.DeadLetter>} */
export const deadLetter = (name, id) =>
  get(`${at(name)}/dead-letters/${encodeURIComponent(id)}`, {}, keepDigits);

/** @type {(name: string, component: string, after: string | null) => Promise<{ cursor: string, samples: Api.Sample[] }>} */
export const tap = (name, component, after) =>
  get(`${at(name)}/tap/${encodeURIComponent(component)}`, { after }, keepDigits);

/** @type {(name: string, rate: number, after: string | null) => Promise<{ cursor: string, traces: Api.Trace[] }>} */
export const traces = (name, rate, after) => get(`${at(name)}/traces`, { rate, after }, keepDigits);

/** @type {(name: string) => Promise<unknown>} */
export const activate = (name) => post(`${at(name)}/activate`);

/** @type {(name: string) => Promise<unknown>} */
export const deactivate = (name) => post(`${at(name)}/deactivate`);

/** @type {(name: string, waitSeconds: number | null) => Promise<unknown>} */
export const kill = (name, waitSeconds) => post(`${at(name)}/kill`, { wait_seconds: waitSeconds });

/** @type {(name: string, change: Api.Rebalance) => Promise<Api.Preview>} */
export const preview = (name, change) =>
  post(`${at(name)}/rebalance`, { ...change, dry_run: true }, AbortSignal.timeout(PATIENCE_MS));

/** @type {(name: string, change: Api.Rebalance) => Promise<unknown>} */
export const rebalance = (name, change) => post(`${at(name)}/rebalance`, change);

/** @type {(name: string) => Promise<Api.Versions>} */
export const versions = (name) => get(`${at(name)}/versions`);

/** @param {boolean} isDryRun */
const patience = (isDryRun) => (isDryRun ? AbortSignal.timeout(PATIENCE_MS) : undefined);

/** @type {(name: string, checkpoint: number, mute: string[], isDryRun: boolean) => Promise<Api.Preview>} */
export const rewind = (name, checkpoint, mute, isDryRun) =>
  post(`${at(name)}/rewind`, { checkpoint, mute, dry_run: isDryRun }, patience(isDryRun));

/** @type {(name: string, version: number, isDryRun: boolean) => Promise<Api.Preview>} */
export const rollback = (name, version, isDryRun) =>
  post(`${at(name)}/rollback`, { version, dry_run: isDryRun }, patience(isDryRun));

/** @type {(name: string, letter: string | null) => Promise<unknown>} */
export const replay = (name, letter) => post(`${at(name)}/dead-letters/replay`, { letter });

/** @type {(name: string) => Promise<unknown>} */
export const remove = (name) => request(at(name), { method: "DELETE" });

/** @type {(supervisor: string) => Promise<unknown>} */
export const forget = (supervisor) =>
  request(`supervisors/${encodeURIComponent(supervisor)}`, { method: "DELETE" });
