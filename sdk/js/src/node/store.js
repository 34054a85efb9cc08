import { escape, parse } from "../json.js";
import { Action, Ask, Outcome } from "../protocol.js";
import { Time } from "../time.js";

/**
 * Values stay escaped. A value is the entry with no name, and `left` is in microseconds.
 * @typedef {{ items: unknown[], entries: Map<string, unknown>, left: number | null }} Cell
 * @typedef {{ key: unknown[], due: bigint, left: number, isEventTime: boolean }} Timer
 */

/** @type {number[]} */
const READS = [Ask.GET, Ask.LIST_LENGTH, Ask.LIST_READ, Ask.MAP_LENGTH, Ask.MAP_READ, Ask.MAP_GET];

/** Keeps a tested bolt's state in memory, and answers it as Gale would. */
export class Store {
  isOpen = false;
  /** By the JSON of its key, or null if shared; the code of its sort's first request; its name. */
  #cells = /** @type {Map<string, Cell>} */ (new Map());
  #timers = /** @type {Map<string, Timer>} */ (new Map());
  /** @type {unknown[] | null} */
  #key = null;
  #isSharing = false;

  /** @param {boolean} isStateful */
  constructor(isStateful) {
    this.isStateful = isStateful;
  }

  /**
   * Makes the call for one input, and keeps what it did unless it failed.
   * @template {{ actions: string }} Reply
   * @param {unknown[] | null} key @param {boolean} isSharing
   * @param {(lists: unknown[]) => Promise<Reply>} call
   */
  async transact(key, isSharing, call) {
    const before = structuredClone({ cells: this.#cells, timers: this.#timers });
    [this.#key, this.#isSharing] = [key && key.map((part) => escape(part)), isSharing];
    const values = [...this.#cells].flatMap(([address, { entries }]) => {
      const name = JSON.parse(address)[2];
      return address === JSON.stringify([this.#key, Ask.GET, name]) ? [name, entries.get("")] : [];
    });
    const reply = await call(parse(JSON.stringify([[key ? 0 : -1], [values]])));
    for (const [code, written] of JSON.parse(reply.actions)) {
      if (code === Action.FAIL || code === Action.REJECT || code === Outcome.RETRY) {
        [this.#cells, this.#timers] = [before.cells, before.timers];
      }
      for (let at = 0; code === Action.VALUES && at < written.length; at += 4) {
        this.#use(Ask.SET, this.#key, written.slice(at + 1, at + 4));
      }
    }
    [this.#key, this.#isSharing] = [null, false];
    return reply;
  }

  /** Gives the row of each timer that has come due. @param {number} micros */
  elapse(micros) {
    for (const [address, cell] of this.#cells) {
      if (cell.left !== null && (cell.left -= micros) <= 0) this.#cells.delete(address);
    }
    const due = [...this.#timers].filter(([, it]) => !it.isEventTime && (it.left -= micros) <= 0);
    due.sort(([, a], [, b]) => Number(a.due - b.due)).forEach(([id]) => this.#timers.delete(id));
    return due.map(([, timer]) => rowOf(timer));
  }

  /** Gives the row of the first timer in event time that is due. @param {bigint} watermark */
  takeEventTimer(watermark) {
    const due = [...this.#timers].filter(([, it]) => it.isEventTime && it.due <= watermark);
    const first = due.sort(([, a], [, b]) => Number(a.due - b.due)).at(0);
    return first && this.#timers.delete(first[0]) && rowOf(first[1]);
  }

  /** @param {string} request */
  answer(request) {
    const [code, , isShared, ...parts] = JSON.parse(request);
    const [refusal, key] = [this.#refusal(code, isShared), isShared ? null : this.#key];
    if (refusal) return JSON.stringify([1, refusal]);
    if (!key || code >= Ask.GET) return JSON.stringify([0, this.#use(code, key, parts) ?? null]);
    if (code === Ask.KEY) return JSON.stringify([0, key]);
    const [id, due] = [JSON.stringify([key, parts]), BigInt(parts[0].$time)];
    if (code === Ask.CANCEL_TIMER) this.#timers.delete(id);
    else if (!this.#timers.has(id)) {
      this.#timers.set(id, {
        key,
        due,
        left: Number(due - Time.now().micros),
        isEventTime: !!parts[1],
      });
    }
    return "[0,null]";
  }

  /** @param {number} code @param {boolean} isShared */
  #refusal(code, isShared) {
    if (!this.isStateful) return "this bolt has no state: give the harness `by` or `shared`";
    if (!this.isOpen) return "state cannot be read or changed in `open`";
    if (!isShared) return !this.#key && "keyed state needs a key: use it in `process` or `timer`";
    if (code < Ask.GET) return "shared state has no key and no timers";
    if (READS.includes(code) || this.#isSharing) return false;
    return "shared state can change only in `process`, for the input with `all` grouping";
  }

  /** @param {number} code @param {unknown[] | null} key @param {any[]} request */
  #use(code, key, [name, ...parts]) {
    const sort = [Ask.MAP_LENGTH, Ask.LIST_LENGTH, Ask.GET].find((first) => first <= code);
    const address = JSON.stringify([key, sort, name]);
    /** @type {Cell} */
    const cell = this.#cells.get(address) ?? { items: [], entries: new Map(), left: null };
    const [first, second, third] = sort === Ask.GET ? ["", ...parts] : parts;
    switch (code) {
      case Ask.GET:
      case Ask.MAP_GET:
        return cell.entries.get(first);
      case Ask.LIST_LENGTH:
      case Ask.MAP_LENGTH:
        return cell.items.length + cell.entries.size;
      case Ask.LIST_READ:
        return cell.items.slice(first);
      case Ask.MAP_READ:
        return [...cell.entries].slice(first).flat();
      case Ask.SET:
      case Ask.MAP_PUT:
        if (second === null) cell.entries.delete(first);
        else [cell.entries, cell.left] = [cell.entries.set(first, second), third];
        break;
      case Ask.LIST_APPEND:
        [cell.items, cell.left] = [[...cell.items, first], second];
        break;
      case Ask.LIST_DROP_FIRST:
        cell.items.splice(0, first);
        break;
      default:
        [cell.items, cell.entries] = [[], new Map()];
    }
    if (cell.items.length + cell.entries.size > 0) this.#cells.set(address, cell);
    else this.#cells.delete(address);
  }
}

/** @param {Timer} timer @returns {unknown[]} */
function rowOf({ key, due, isEventTime }) {
  return [...parse(JSON.stringify(key)), new Time(due), isEventTime];
}
