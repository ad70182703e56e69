// Turns keyway's JSON into elements. Data only ever becomes text nodes, never markup.

/**
 * @typedef {{Name: string, State: string, AgeSeconds: ?number, Services: number, Error: ?string}} Source
 * @typedef {{Key: string, Name: string, Place: string, Served: number, Instances: number}} Row
 * @typedef {{Total: number, Services: Row[]}} Matches
 * @typedef {{Name: string, Status: string, Output: ?string}} Check
 * @typedef {{Served: boolean, Reason: string, Address: string, Port: number, Status: string, Source: string,
 *   Node: {Node: string}, Service: {Tags: string[]}, Checks: Check[]}} Instance
 * @typedef {{Outcome: string, Summary: string, Stale: boolean, AgeSeconds: ?number, Instances: Instance[],
 *   Policy: {Key: string, Value: unknown, SetBy: string}[], Notes: string[], NearMisses: string[]}} Explanation
 * @typedef {{Key?: string, Children?: string[], DomainInternal?: ?string, Domain?: ?string, Address?: string,
 *   Instances?: unknown[], Error?: string}} KeyView
 * @typedef {Node | string} Content
 */

/** More rows than this would slow the page, and help nobody. */
const ROWS = 300;

/** @type {Record<string, string>} */
const TONES = { live: "good", passing: "good", found: "good", syncing: "warn", stale: "warn", warning: "warn" };

/** @type {(tag: string, className: string, ...content: Content[]) => HTMLElement} */
function element(tag, className, ...content) {
  const created = document.createElement(tag);
  created.className = className;
  created.append(...content);
  return created;
}

/** @type {(key: string, className: string, ...content: Content[]) => HTMLElement} */
function link(key, className, ...content) {
  const created = element("a", className, ...content);
  created.setAttribute("href", `#${key}`);
  return created;
}

/** @type {(headings: string[], rows: Content[][]) => HTMLElement} */
function table(headings, rows) {
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const head = headings.length > 0 ? [row("th", headings)] : [];
  return element("table", "", ...head, ...rows.map((cells) => row("td", cells)));
}

/** @type {(shown: number, total: number, hint: string) => HTMLElement[]} */
const more = (shown, total, hint) => (total > shown ? [element("p", "faint", `${total - shown} more. ${hint}`)] : []);

/** @type {(state: string, text?: string) => HTMLElement} */
const toned = (state, text = state) => element("span", TONES[state] ?? "bad", text);

/** @type {(segment: string) => string} */
function readable(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** @type {(message: string) => HTMLElement[]} */
export const failure = (message) => [element("p", "bad", message)];

/** @type {(all: Source[]) => HTMLElement[]} */
export const sources = (all) =>
  all.map((source) => {
    const age = source.State === "stale" ? ` for ${source.AgeSeconds} s` : "";
    const detail = element("span", "faint", ` ${source.Error ?? `${source.Services} services`}`);
    return element("span", "", `${source.Name} `, toned(source.State, source.State + age), detail);
  });

/** @type {(matches: Matches, current: string) => HTMLElement[]} */
export function services(matches, current) {
  const rows = matches.Services.map((row) => {
    const tone = row.Served === 0 ? "bad" : row.Served < row.Instances ? "warn" : "good";
    const count = element("span", tone, `${row.Served}/${row.Instances}`);
    const created = link(row.Key, "service", element("span", "", row.Name), element("span", "faint", row.Place), count);
    if (row.Key === current) created.setAttribute("aria-current", "page");
    return created;
  });
  if (rows.length === 0) return [element("p", "faint", "No mirrored service matches.")];
  return [...rows, ...more(rows.length, matches.Total, "Search to narrow the list.")];
}

/** @type {(key: string) => Content[]} */
export function path(key) {
  const segments = key.split("/").filter(Boolean);
  return segments.flatMap((segment, at) => [
    " / ",
    link(`/${segments.slice(0, at + 1).join("/")}/`, "", readable(segment)),
  ]);
}

/** @type {(key: string, view: KeyView, explanation: Explanation) => HTMLElement[]} */
export function detail(key, view, explanation) {
  const title = readable(key.split("/").filter(Boolean).pop() ?? "");
  const isFolder = view.Children && !view.Instances && !view.Address;
  const age = explanation.Stale ? ` The data is stale, ${explanation.AgeSeconds ?? 0} s old.` : "";
  return [
    element("h1", "", title),
    ...(isFolder
      ? []
      : [element("p", "summary", toned(explanation.Outcome, explanation.Summary), toned("stale", age))]),
    ...(isFolder ? [] : explanation.Notes.map((note) => element("p", "faint", note))),
    ...(view.Error && explanation.Outcome === "found" ? failure(view.Error) : []),
    ...section("Did you mean", explanation.NearMisses, (all) => element("code", "", all.join("  "))),
    ...section("Instances", explanation.Instances, instances),
    ...section("Names", isFolder ? [] : names(view), (rows) => table([], rows)),
    ...section(view.Instances ? "Tags" : "Keys", children(view), (all) => element("div", "children", ...all)),
    ...section("Policy", explanation.Policy, (keys) =>
      table(
        ["Key", "Value", "Set by"],
        keys.map((one) => [one.Key, element("code", "", JSON.stringify(one.Value)), one.SetBy]),
      ),
    ),
  ];
}

/** @type {<T>(heading: string, items: T[], render: (items: T[]) => HTMLElement) => HTMLElement[]} */
const section = (heading, items, render) => (items.length > 0 ? [element("h2", "", heading), render(items)] : []);

/** @type {(view: KeyView) => Content[][]} */
function names(view) {
  const srv = view.Instances && view.DomainInternal?.replace(/^([^.]+)\.service\./, "_$1._tcp.service.");
  const all = {
    Key: view.Key,
    "DNS name": view.DomainInternal,
    "SRV name": srv !== view.DomainInternal && srv,
    "External name": view.Domain,
    Address: view.Address,
  };
  return Object.entries(all).flatMap(([label, name]) => (name ? [[label, element("code", "", name)]] : []));
}

/** @type {(view: KeyView) => HTMLElement[]} */
function children(view) {
  // A service's other children are its indexes, which the table of instances shows.
  const all = (view.Children ?? []).filter((child) => !view.Instances || child.endsWith("/"));
  const links = all
    .slice(0, ROWS)
    .map((child) => link(`${view.Key?.replace(/\/$/, "")}/${child}`, "", readable(child)));
  return [...links, ...more(links.length, all.length, "Use the search.")];
}

/** @type {(all: Instance[]) => HTMLElement} */
function instances(all) {
  // In a long list, those that are left out are what a reader looks for.
  const shown = all.length > ROWS ? [...all].sort((a, b) => Number(a.Served) - Number(b.Served)).slice(0, ROWS) : all;
  const rows = shown.map((one) => [
    element("code", "", one.Address.includes(":") ? `[${one.Address}]:${one.Port}` : `${one.Address}:${one.Port}`),
    one.Node.Node,
    one.Service.Tags.join(", "),
    one.Source,
    toned(one.Status),
    element("span", one.Served ? "" : "bad", one.Reason),
  ]);
  const headings = ["Address", "Node", "Tags", "Source", "Health", "Why it is served or not"];
  return element(
    "div",
    "instances",
    table(headings, rows),
    ...more(shown.length, all.length, "The key's JSON lists all."),
  );
}
