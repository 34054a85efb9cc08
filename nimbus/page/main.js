// Picks the screen by the address, keeps it fresh, and draws the frame round it.

import * as api from "./api.js";
import { ClusterScreen } from "./cluster.js";
import { h, mount, redraw } from "./dom.js";
import { clock } from "./format.js";
import { poll, refreshNow } from "./poll.js";
import * as session from "./session.js";
import { signIn } from "./sign-in.js";
import { restoreTheme, themeButton } from "./theme.js";
import { TopologyScreen } from "./topology/screen.js";

/** @type {Page.Screen} */
let screen;
/** @type {string | undefined} The topology that is shown. */
let name;
/** @type {unknown} Why the last refresh failed. */
let failure = null;
/** @type {number | null} */
let refreshedAt = null;

function route() {
  const [, named, tab] = location.hash.match(/^#\/topologies\/([\w-]+)(?:\/([\w-]+))?/) ?? [];
  screen = named ? new TopologyScreen(named, tab) : new ClusterScreen();
  [name, failure, refreshedAt] = [named, null, null];
  document.title = name ? `${name} · Gale` : "Gale";
}

async function refresh() {
  const asked = screen;
  const outcome = await asked.refresh().then(
    () => null,
    (error) => error,
  );
  if (asked !== screen) return;
  failure = outcome;
  if (!failure) refreshedAt = Date.now();
  redraw();
}

function banner() {
  return h(
    "div.banner",
    { role: "alert" },
    api.isOutage(failure) && h("strong", {}, "Nimbus cannot be reached. "),
    api.explain(failure),
    refreshedAt !== null && h("span", {}, `What is shown is from ${clock(refreshedAt)}.`),
  );
}

function signOut() {
  session.end();
  location.reload();
}

function view() {
  if (api.wantsToken(failure)) return h("main", { key: "sign in" }, signIn());
  const isStale = failure !== null;
  return [
    h(
      "header.top",
      {},
      h("a.brand", { href: "#/" }, h("img", { src: "page/favicon.svg", alt: "" }), "Gale"),
      h(
        "nav",
        { "aria-label": "Breadcrumb" },
        h("a", { href: "#/" }, "Cluster"),
        name && [h("span.muted", {}, "/"), h("span", { "aria-current": "page" }, name)],
      ),
      h("span.pulse", { class: isStale ? "bad" : "good" }, isStale ? "Trying again" : "Connected"),
      session.isReadOnly() && h("span.muted", {}, "Read-only"),
      themeButton(),
      session.token() && h("button.quiet", { onclick: signOut }, "Sign out"),
    ),
    isStale && banner(),
    h("main", { key: name ?? "/", class: isStale && "stale" }, screen.view()),
  ];
}

addEventListener("hashchange", () => {
  route();
  redraw();
  refreshNow();
});
restoreTheme();
route();
mount(/** @type {Element} */ (document.getElementById("app")), view);
poll(refresh);
