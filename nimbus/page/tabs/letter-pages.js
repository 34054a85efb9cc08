// Which of a topology's parked dead letters are listed.

import * as api from "../api.js";
import { refreshNow } from "../poll.js";

const PAGE = 50;

export class LetterPages {
  /** @type {Api.DeadLetter[]} Newest first. */
  letters = [];
  /** @type {string | null} Where the next page begins, if there may be one. */
  next = null;
  filter = "";
  /** While this is set, the list changes only when the user asks. */
  isPaused = false;
  /** @type {(string | null)[]} Where each page up to the present one begins. Each change makes a new list. */
  #starts = [null];
  /** @type {{ starts: unknown, version: string } | null} What `letters` were read for. */
  #read = null;

  get number() {
    return this.#starts.length;
  }

  get isLoading() {
    return this.#read?.starts !== this.#starts;
  }

  /** @param {Api.Topology} topology */
  async refresh({ name, parked, replay, epoch }) {
    const [starts, version] = [this.#starts, JSON.stringify([parked, replay, epoch])];
    const isCurrent = this.isPaused || starts.length > 1 || version === this.#read?.version;
    if (!this.isLoading && isCurrent) return;
    const page = await api.deadLetters(name, {
      filter: this.filter,
      after: starts.at(-1) ?? null,
      limit: PAGE,
    });
    if (starts !== this.#starts || (this.isPaused && !this.isLoading)) return;
    [this.letters, this.next, this.#read] = [page.letters, page.next, { starts, version }];
  }

  /** @param {string} filter */
  search(filter) {
    this.filter = filter;
    this.#go([null]);
  }

  older() {
    this.#go([...this.#starts, this.next]);
  }

  newer() {
    this.#go(this.#starts.slice(0, -1));
  }

  /** @param {(string | null)[]} starts */
  #go(starts) {
    this.#starts = starts;
    refreshNow();
  }
}
