// Keeps the three parts of the page current: the sources, the list of services and the open key.

import * as views from "./views.js";

const ROOT = "/_consul";
const POLL_MS = 2000;
/** A service that never stops changing is drawn no more often than this. */
const REDRAW_MS = 250;

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));

/** The key in the address bar. Anything else there is never requested. */
function currentKey() {
  const key = new URL(location.hash.slice(1) || ROOT, location.origin).pathname;
  return key.startsWith(ROOT) ? key : ROOT;
}

/** Leaves an unchanged part alone, so that a selection in it survives.
 * @type {(id: string, content: (Node | string)[]) => void} */
function show(id, content) {
  const part = document.getElementById(id);
  const next = part?.cloneNode();
  if (!(part && next instanceof HTMLElement)) return;
  next.append(...content);
  if (!part.isEqualNode(next)) part.replaceWith(next);
}

/** @type {(path: string, signal: AbortSignal) => Promise<Response>} */
const get = (path, signal) => fetch(new URL(path, location.origin), { signal, cache: "no-store" });

/** @type {(path: string, signal: AbortSignal) => Promise<any>} */
async function getJson(path, signal) {
  const response = await get(path, signal);
  const body = await response.json();
  if (!response.ok) throw new Error(body.Error);
  return body;
}

/** Repeats `step` for one part of the page. Returns a function that starts it afresh.
 * @type {(id: string, pause: number, begin: () => (signal: AbortSignal) => Promise<void>) => () => Promise<void>} */
function keepCurrent(id, pause, begin) {
  let running = new AbortController();
  return async () => {
    running.abort();
    running = new AbortController();
    const { signal } = running;
    let step = begin();
    while (!signal.aborted) {
      let wait = pause;
      try {
        await step(signal);
      } catch (error) {
        if (signal.aborted) return;
        show(id, views.failure(`Cannot read from keyway: ${error instanceof Error ? error.message : error}`));
        [step, wait] = [begin(), POLL_MS];
      }
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  };
}

const followSources = keepCurrent("sources", POLL_MS, () => async (signal) => {
  show("sources", views.sources((await getJson("/status", signal)).Sources));
});

const followServices = keepCurrent("services", POLL_MS, () => async (signal) => {
  const matches = await getJson(`/ui/services?${new URLSearchParams({ q: search.value })}`, signal);
  show("services", views.services(matches, currentKey()));
});

const followKey = keepCurrent("detail", REDRAW_MS, () => {
  const key = currentKey();
  show("path", views.path(key));
  let blocking = "";
  return async (signal) => {
    // With failing instances included, the wait ends on any change to the service.
    const response = await get(`${key}?health=any${blocking}`, signal);
    const view = await response.json();
    show("detail", views.detail(key, view, await getJson(`/explain${key}`, signal)));
    const index = response.headers.get("X-Consul-Index");
    blocking = index ? `&index=${index}&wait=5s` : "";
    if (!index) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  };
});

search.addEventListener("input", followServices);
addEventListener("hashchange", () => Promise.all([followKey(), followServices()]));
await Promise.all([followSources(), followServices(), followKey()]);
