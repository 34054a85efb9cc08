import assert from "node:assert/strict";
import { test } from "node:test";

import { Spout } from "gale";
import { serveHttp, SpoutHarness } from "gale/testing";

test("fetch sends and gives what the standard one does", async (t) => {
  const answer = (request) => ({ status: 201, headers: { A: "1" }, body: JSON.stringify(request) });
  t.after(serveHttp(answer));
  const init = {
    method: "post",
    headers: [
      ["X-B", "2"],
      ["x-b", "3"],
    ],
    body: "é",
  };
  const response = await fetch(new URL("http://localhost/a"), init);
  assert.deepEqual([response.ok, response.status, response.headers.get("a")], [true, 201, "1"]);
  assert.deepEqual(await response.json(), {
    method: "POST",
    url: "http://localhost/a",
    headers: { "content-type": "text/plain;charset=UTF-8", "x-b": "2, 3" },
    body: "é",
  });
});

test("fetch refuses what it cannot honour", async (t) => {
  t.after(serveHttp(() => ({})));
  await assert.rejects(fetch("http://localhost", { body: {} }), /a body must be/);
  await assert.rejects(fetch("http://localhost", { redirect: "manual" }), /follows redirects/);
  await assert.rejects(fetch("http://localhost", { signal: AbortSignal.abort() }), /aborted/);
});

test("a call returns after a request that has used up its time", async (t) => {
  let now = 0;
  t.mock.method(Date, "now", () => now);
  t.after(serveHttp(() => ({ body: String((now += 15)) })));
  class Polling extends Spout {
    async next(out) {
      out.emit(await (await fetch("http://localhost")).json());
    }
  }
  const spout = await SpoutHarness.open(Polling, { emits: ["at"] });
  assert.deepEqual((await spout.poll(100)).rows, [[15], [30]]);
});
