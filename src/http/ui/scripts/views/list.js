// The list of services, which is also where a search ends up.

/** @import { Content } from "../dom.js" */
/** @import { Matches, NodeRow, Paged, ServiceRow } from "../types.js" */
/** @import { Read, View } from "./shared.js" */
import { changed, parameter, to, withQuery } from "../address.js";
import { html } from "../dom.js";
import { CONDITIONS, number, working, worstFirst } from "../words.js";
import { detail, nearMisses } from "./detail.js";
import * as shared from "./shared.js";

const { aside, choice, faint, section, table } = shared;
const MOST_NODES = 20;

/** @type {(read: Read) => View} */
export function list(read) {
  const [text, health, sort] = [parameter("q").trim(), parameter("health"), parameter("sort") || "health"];
  const url = withQuery("/ui/services", { health, sort, offset: parameter("offset") });
  const result = read("services", shared.withSpellings(url, "q", text), "list");

  if (result.data?.Path) {
    const view = detail(read, result.data.Path);
    const { Total, Services, Nodes } = result.data;
    const others = [Total > 0 && section("services", "Services that match", serviceTable(Services)), nodes(Nodes)];
    return { ...view, content: [view.content, others], isLoaded: view.isLoaded && result.isCurrent };
  }
  const title = text ? `Search for “${text}”` : "Services";
  const content = [html("h1", {}, title), shared.loaded(result, (matches) => found(matches, health, sort))];
  return { title, content, isLoaded: result.isCurrent };
}

/** @type {(matches: Matches, health: string, sort: string) => Content} */
function found(matches, health, sort) {
  const counts = worstFirst(matches.Conditions);
  if (counts.length === 0 && matches.Nodes.Total === 0) {
    const hint = "A name that is fetched on demand, as in another datacenter, opens when you paste it whole.";
    const none = parameter("q") ? `No mirrored service or node matches. ${hint}` : "No source has any service.";
    return [faint(none), nearMisses(matches.NearMisses)];
  }
  const all = counts.reduce((sum, [, count]) => sum + count, 0);
  /** @type {(value: string, label: Content, count: number) => Element} */
  const filter = (value, label, count) =>
    choice(value || "all", changed({ health: value, offset: null }), value === health, label, ` ${number(count)}`);
  const filters = [
    filter("", "all", all),
    filter("unhealthy", "not healthy", all - (matches.Conditions.healthy ?? 0)),
    counts.map(([name, count]) => filter(name, html("span", CONDITIONS[name].tone, CONDITIONS[name].label), count)),
  ];
  const orders = Object.entries({ health: "worst first", name: "by name" }).map(([value, label]) =>
    choice(value, changed({ sort: value, offset: null }), value === sort, label),
  );
  const services = html(
    "section",
    { id: "services", "data-key": "services" },
    html("div", "heading", html("div", "controls filters", filters), html("div", "controls", orders)),
    matches.Total > 0
      ? shared.paged(matches, "offset", serviceTable(matches.Services))
      : faint("No service is in that condition."),
  );
  // A node that has the very name or address is what was meant, and not the services that run on it.
  const text = parameter("q").trim().toLowerCase();
  const isNodeMeant = matches.Nodes.Rows.some((node) => node.Name.toLowerCase() === text || node.Address === text);
  const isServiceMeant = matches.Services[0]?.FoundBy === null;
  const parts = [all > 0 && services, nodes(matches.Nodes)];
  return isNodeMeant && !isServiceMeant ? parts.reverse() : parts;
}

/** The search stays in the address of what it finds.
 * @type {(path: string, name: string) => Element} */
const result = (path, name) =>
  html("a", { class: "result", "data-key": path, href: to(path, { q: parameter("q") }) }, name);

/** @type {(rows: ServiceRow[]) => Element} */
export const serviceTable = (rows) =>
  table(
    [
      ["Condition", "state"],
      ["Service", "name"],
      ["Healthy", "count labelled"],
      ["Why", "reason"],
    ],
    rows,
    (row) => row.Path,
    (row) => [
      [shared.conditionBadge(row.Condition), row.Stale && row.Condition !== "stale" && aside("stale")],
      [
        result(row.Path, row.Name),
        row.Place && html("span", "faint", ` in ${row.Place}`),
        row.FoundBy && aside(`has ${row.FoundBy}`),
      ],
      working(row.Counts),
      row.Reason,
    ],
  );

/** @type {(all: Paged<NodeRow>) => Content} */
function nodes({ Rows, Total }) {
  const items = Rows.slice(0, MOST_NODES).map(({ Path, Name, Datacenter, Address }) => {
    const name = html("div", {}, result(Path, Name), Datacenter && html("span", "faint", ` in ${Datacenter}`));
    return html("li", { "data-key": Path }, name, Address && shared.code(Address));
  });
  const more = Total > MOST_NODES && faint(`And ${number(Total - MOST_NODES)} more. Type more to narrow the list.`);
  return Total > 0 && section("nodes", "Nodes", html("ul", "rows", items), more);
}
