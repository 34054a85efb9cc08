import { Bolt, type Output, type Tuple } from "gale";

/** Emits each word of a line. */
export class Split extends Bolt {
  process(tuple: Tuple, out: Output) {
    for (const word of tuple.get<string>("line").split(/\s+/)) {
      if (word) out.emit(word);
    }
  }
}

/** Counts words, and emits the totals that have changed on each tick and at the end. */
export class Count extends Bolt {
  totals = new Map<string, number>();
  changed = new Set<string>();

  process(tuple: Tuple) {
    const word = tuple.get<string>("word");
    this.totals.set(word, (this.totals.get(word) ?? 0) + 1);
    this.changed.add(word);
  }

  tick(out: Output) {
    this.flush(out);
  }

  flush(out: Output) {
    for (const word of [...this.changed].sort()) {
      out.emit(word, this.totals.get(word) ?? 0);
    }
    this.changed.clear();
  }
}
