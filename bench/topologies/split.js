import { Bolt } from "gale";

export class Split extends Bolt {
  process(tuple, out) {
    for (const word of tuple.get("line").split(/\s+/)) {
      if (word) out.emit(word);
    }
  }
}
