// One name or key: what it answers and why, whether it is a service, a node, a folder or a mistake.

/** @import { Content } from "../dom.js" */
/** @import { Detail, Link, Paged } from "../types.js" */
/** @import { Read, View } from "./shared.js" */
import { current, LIST, parameter, readable, TREE, to, withQuery } from "../address.js";
import { html } from "../dom.js";
import { duration, sentence } from "../words.js";
import { node, nodeBadge } from "./node.js";
import { service } from "./service.js";
import * as shared from "./shared.js";

const { badge, faint, link, notice, section } = shared;

/** @type {(read: Read, path: string) => View} */
export function detail(read, path) {
  const url = withQuery("/ui/detail", { path, offset: parameter("from"), zone: parameter("zone") });
  const result = read("detail", shared.withSpellings(url, "find", parameter("find")), path);
  const title = result.data?.Title ?? readable(path);
  const content = [
    crumbs(result.data?.Key ?? path),
    html("div", "title", html("h1", {}, title), result.data && flag(result.data)),
    shared.loaded(result, (data) => [
      !data.Children && explanation(data),
      nearMisses(data.NearMisses),
      data.Service && service(read, data, data.Service),
      data.Node && node(data, data.Node),
      data.Children && children(data.Children),
      data.Addresses.length > 0 && section("addresses", "Addresses", shared.code(data.Addresses.join(", "))),
    ]),
  ];
  return { title, content, isLoaded: result.isCurrent };
}

/** @type {(key: string) => Element} */
function crumbs(key) {
  const segments = key.startsWith(TREE) ? key.split("/").filter(Boolean) : [];
  const parents = segments.map((segment, at) => [
    " / ",
    link(`/${segments.slice(0, at + 1).join("/")}/`, readable(segment)),
  ]);
  const q = parameter("q");
  const back = q && current().path !== LIST && html("a", { class: "back", href: to(LIST, { q }) }, "← Results");
  return html("nav", { class: "crumbs", "aria-label": "Key" }, back, parents.slice(0, -1));
}

/** @type {(detail: Detail) => Content} */
function flag({ Outcome, Service, Node }) {
  if (Node) return nodeBadge(Node);
  if (Outcome === "cannot_tell") return shared.conditionBadge("cannot_tell");
  if (Outcome === "unknown") return badge("bad", "does not exist");
  return Service?.Condition && shared.conditionBadge(Service.Condition);
}

/** @type {(detail: Detail) => Content} */
function explanation({ Summary, Stale, AgeSeconds, Steps, Notes, Service, Key }) {
  const age = AgeSeconds ? `, and ${duration(AgeSeconds)} old` : "";
  const shorter = Service?.PathWithFailover;
  const remarks = [
    ...[...Steps, ...Notes].map((text) => html("li", {}, text)),
    shorter && html("li", {}, "a name with a datacenter never fails over; ", link(shorter, "see the one without")),
  ];
  return html(
    "div",
    { id: "explanation", "data-key": "explanation" },
    // For text that is no key, the summary starts with that text.
    html("p", "summary", Key ? sentence(Summary) : Summary),
    Stale && notice("warn", html("strong", {}, `This data is stale${age}.`), " A source that it rests on is not live."),
    remarks.some(Boolean) && html("ul", "remarks", remarks),
  );
}

/** @type {(names: string[]) => Content} */
export function nearMisses(names) {
  const items = names.map((name) => html("li", { "data-key": name }, shared.nameLink(name)));
  return names.length > 0 && section("near-misses", "Did you mean", html("ul", "rows", items));
}

/** @type {(all: Paged<Link>) => Element} */
function children(all) {
  const items = all.Rows.map(({ Path, Name }) => html("li", { "data-key": Path }, link(Path, Name)));
  const none = faint(parameter("find") ? "No key matches." : "There is no key under this one.");
  const content = all.Total > 0 ? shared.paged(all, "from", html("ul", "keys", items)) : none;
  return shared.sectionWith("children", "Keys", shared.finder(all, "Find a key"), content);
}
