// The codes and messages of docs/abi.md.

/**
 * @typedef {any[]} Message
 * @typedef {{ name: string, type: string }} Field
 * @typedef {{ source: string, stream: string, fields: Field[] }} InputSetup
 * @typedef {{ name: string, fields: Field[], direct_tasks: number | null, is_read: boolean }}
 *   StreamSetup
 * @typedef {object} Setup
 * @property {string} topology
 * @property {string} component
 * @property {string} operator
 * @property {number} task
 * @property {number} tasks
 * @property {Record<string, any> | null} options
 * @property {boolean} [stateful]
 * @property {InputSetup[]} inputs
 * @property {StreamSetup[]} streams
 */

export const DEFAULT_STREAM = "default";

export const Event = Object.freeze({
  OPEN: 0,
  PROCESS: 1,
  TICK: 2,
  FLUSH: 3,
  FINISH: 4,
  NEXT: 5,
  SETTLED: 6,
  RESUME: 7,
  WAKE: 8,
});

export const Action = Object.freeze({
  EMIT: 0,
  EMIT_WITH_ID: 1,
  HOLD: 2,
  ACK: 3,
  FAIL: 4,
  REJECT: 5,
  RELEASE: 6,
  UNREADABLE: 7,
  POSITIONS: 8,
  WAKE_AFTER: 9,
  VALUES: 10,
});

export const Ask = Object.freeze({
  KEY: 0,
  SET_TIMER: 1,
  CANCEL_TIMER: 2,
  GET: 3,
  SET: 4,
  LIST_LENGTH: 5,
  LIST_READ: 6,
  LIST_APPEND: 7,
  LIST_DROP_FIRST: 8,
  LIST_CLEAR: 9,
  MAP_LENGTH: 10,
  MAP_READ: 11,
  MAP_GET: 12,
  MAP_PUT: 13,
  MAP_CLEAR: 14,
});

export const Outcome = Object.freeze({ DONE: 64, RETRY: 65, FAILED: 66, IDLE: 67, ENDED: 68 });
