import { receive, send } from "gale:guest/http@1.0.0";

import { Refused, Unanswered } from "../errors.js";
import { escape, parse } from "../json.js";
import { stringify, Tally } from "../stringify.js";
import { CHUNK_BYTES, readAll } from "./chunks.js";

const [ANSWERED, REFUSED] = [0, 1];

/** @param {import("../http/fetch.js").Sent} request @returns {import("../http/fetch.js").Answer} */
export function exchange({ method, url, headers, body, micros }) {
  const tally = new Tally();
  const request = stringify(escape([method, url, headers, body, micros], tally), tally);
  const bytes = send({ tag: "bytes", val: new TextEncoder().encode(request) });
  const [code, ...head] = parse(new TextDecoder().decode(bytes));
  if (code !== ANSWERED) throw new (code === REFUSED ? Refused : Unanswered)(head[0]);
  return { status: head[0], url: head[1], headers: head[2], body: readAll(receiveSome) };
}

function receiveSome() {
  try {
    return receive(CHUNK_BYTES);
  } catch (error) {
    const cause = /** @type {{ payload?: string }} */ (error).payload;
    throw cause ? new Unanswered(cause) : error;
  }
}
