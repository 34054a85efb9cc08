import { Bolt } from "gale";

/** Emits each word of a line. */
export class Split extends Bolt {
  process(tuple, out) {
    for (const word of tuple.get("line").split(/\s+/)) {
      if (word) out.emit(word);
    }
  }
}

/** Counts words, and emits the totals that have changed on each tick and at the end. */
export class Count extends Bolt {
  totals = new Map();
  changed = new Set();

  process(tuple) {
    const word = tuple.get("word");
    this.totals.set(word, (this.totals.get(word) ?? 0) + 1);
    this.changed.add(word);
  }

  tick(out) {
    this.flush(out);
  }

  flush(out) {
    for (const word of [...this.changed].sort()) {
      out.emit(word, this.totals.get(word));
    }
    this.changed.clear();
  }
}
