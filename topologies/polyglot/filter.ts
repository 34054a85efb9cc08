// Drops blank lines.
import { Bolt, type Output, type Tuple } from "gale";

export class Filter extends Bolt {
  process(tuple: Tuple, out: Output): void {
    const line = tuple.get<string>("line");
    if (line.trim()) out.emit(line);
  }
}
