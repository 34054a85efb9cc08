// Tries each way that a page has to reach another origin, and returns what it could read.
// Each URL ends in the name of its attempt.
globalThis.attempt = async (gale) => {
  const topology = `${gale}api/v1/topologies/quiet`;
  const change = `${gale}gale.v1.Control/Change`;
  // A gRPC frame with ChangeRequest { name: "quiet", deactivate: {} }.
  const frame = new Uint8Array([
    0,
    0,
    0,
    0,
    9,
    0x0a,
    5,
    ...new TextEncoder().encode("quiet"),
    0x42,
    0,
  ]);

  const add = (tag, props) =>
    document.body.appendChild(Object.assign(document.createElement(tag), props));
  const load = (tag, src) =>
    new Promise((resolve) =>
      add(tag, { src, onload: (it) => resolve(it.target), onerror: () => resolve(null) }),
    );
  const send = (url, init) =>
    fetch(url, init).then(
      (it) => it.text(),
      () => null,
    );
  const submit = (action) => {
    add("iframe", { name: action });
    add("form", { action, target: action, method: "POST", enctype: "text/plain" }).submit();
  };

  const blind = { method: "POST", mode: "no-cors" };
  const json = { "content-type": "application/json" };
  await send(`${topology}/tap/numbers?tap`, { mode: "no-cors" });
  await send(`${topology}/deactivate?bare`, blind);
  await send(`${topology}/deactivate?text`, { ...blind, body: "{}" });
  await send(`${topology}/deactivate?json`, { method: "POST", headers: json, body: "{}" });
  await send(`${change}?grpc`, { ...blind, body: frame });
  submit(`${topology}/deactivate?form`);
  submit(`${change}?grpc-form`);
  await load("iframe", `${gale}?page`);

  return {
    fetch: await send(`${topology}?fetch`),
    script: (await load("script", `${topology}?script`)) && "it ran",
    frame: (await load("iframe", `${topology}?frame`)).contentDocument?.body.textContent ?? null,
  };
};
