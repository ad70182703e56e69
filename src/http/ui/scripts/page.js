// Draws the view that the address names, again after each pulse and each reply.

/** @import { Content } from "./dom.js" */
/** @import { Read, View } from "./views/shared.js" */
import * as address from "./address.js";
import { contact, keepContact } from "./contact.js";
import { html } from "./dom.js";
import { listenToKeys, results } from "./keyboard.js";
import { patchChildren } from "./patch.js";
import { Reading } from "./reading.js";
import { detail } from "./views/detail.js";
import * as header from "./views/header.js";
import { list } from "./views/list.js";
import { overview } from "./views/overview.js";

/** A pressed button holds updates back, so that a row cannot slip away under a click, but only for this long. */
const LONGEST_PRESS_MS = 2000;
const TYPING_PAUSE_MS = 120;

/** History is read from files, so only after a change. On-demand names and ages change without the catalog. */
const PACES = {
  status: { moved: 900, anyway: 1900 },
  services: { moved: 900, anyway: 5000 },
  detail: { moved: 0, anyway: 1900 },
  misses: { moved: 3000, anyway: 3000 },
  usage: { moved: 3000, anyway: 3000 },
  history: { moved: 3000 },
  moment: { moved: Infinity },
};

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const main = /** @type {HTMLElement} */ (document.getElementById("view"));

/** @type {Map<string, Reading<any>>} */
const readings = new Map(Object.entries(PACES).map(([name, pace]) => [name, new Reading(pace, draw)]));

let shown = address.current();
let pressedAt = -Infinity;
let typing = 0;
/** What to do once the open view has its data. @type {?() => void} */
let whenLoaded = null;

function draw() {
  if (performance.now() - pressedAt < LONGEST_PRESS_MS) return;
  const unused = new Set(readings.values());
  /** @type {Read} */
  const read = (name, url, subject) => {
    const reading = /** @type {Reading<any>} */ (readings.get(name));
    unused.delete(reading);
    return reading.of(url, subject);
  };
  const view = viewAt(address.current().path, read);
  show("views", header.views());
  show("sources", header.sources(read("status", "/status")));
  show("contact", header.lostContact());
  show("view", view.content);
  for (const reading of unused) reading.forget();

  document.title = `${contact.fault ? "No contact · " : ""}${view.title} · keyway`;
  document.body.classList.toggle("lost", contact.fault !== null);
  if (view.isLoaded && whenLoaded) {
    const action = whenLoaded;
    whenLoaded = null;
    action();
  }
}

/** @type {(path: string, read: Read) => View} */
function viewAt(path, read) {
  if (path === address.OVERVIEW) return overview(read);
  return path === address.LIST ? list(read) : detail(read, path);
}

/** @type {(id: string, content: Content) => void} */
function show(id, content) {
  const part = document.getElementById(id);
  if (part) patchChildren(part, html("div", {}, content));
}

/** After a link, Back or Forward. A new view starts at the top, and one that is returned to where it was left. */
function navigated() {
  const before = shown;
  shown = address.current();
  clearTimeout(typing);
  search.value = address.parameter("q");
  pressedAt = -Infinity;
  const top = history.state?.top;
  const isOtherPage = ["offset", "from"].some((name) => before.parameters.get(name) !== shown.parameters.get(name));
  whenLoaded = top === undefined ? null : () => scrollTo(0, top);
  if (before.path !== shown.path) {
    main.replaceChildren();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (isOtherPage && top === undefined) {
    main.querySelector(".paged")?.scrollIntoView();
  }
  draw();
}

/** Typing adds at most one entry to the browser's history, and leaves the focus where it is.
 * @type {(target: string, isNewView: boolean) => void} */
function typed(target, isNewView) {
  clearTimeout(typing);
  history[isNewView ? "pushState" : "replaceState"](null, "", target);
  [shown, whenLoaded] = [address.current(), null];
  if (isNewView) scrollTo(0, 0);
  draw();
}

function searched() {
  const isListed = address.current().path === address.LIST;
  const kept = isListed ? { health: address.parameter("health"), sort: address.parameter("sort") } : {};
  typed(address.to(address.LIST, { q: search.value, ...kept }), !isListed);
}

/** A view's own fields each stand for a parameter of the address.
 * @type {(field: HTMLInputElement) => void} */
function filledIn({ name, type, value }) {
  const given = type === "datetime-local" && value ? new Date(value).toISOString() : value;
  typed(address.changed({ [name]: given, from: null }), false);
}

addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  clearTimeout(typing);
  typing = setTimeout(() => (target === search ? searched() : filledIn(target)), TYPING_PAUSE_MS);
});
listenToKeys(search, () => {
  searched();
  whenLoaded = () => {
    // A name that was pasted is open already.
    const first = document.getElementById("explanation") ? null : results()[0];
    if (first) first.click();
    else main.focus({ preventScroll: true });
  };
  draw();
});
addEventListener("pointerdown", () => {
  pressedAt = performance.now();
});
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(name, () => {
    pressedAt = -Infinity;
  });
}
// Saved in the entry that is about to be left.
addEventListener("click", () => history.replaceState({ top: scrollY }, ""));
addEventListener("hashchange", navigated);

history.scrollRestoration = "manual";
search.value = address.parameter("q");
draw();
keepContact(draw);
