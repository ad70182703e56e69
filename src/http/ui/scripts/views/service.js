// A name that stands for instances: each of them, its past, its zones and who asks for it.

/** @import { Content } from "../dom.js" */
/** @import { Detail, Instance, PolicyKey, Service, Usage, Zone } from "../types.js" */
/** @import { Read } from "./shared.js" */
import { changed, LIST, parameter, readable, to, under } from "../address.js";
import { html } from "../dom.js";
import { ago, counted, number, socket, working } from "../words.js";
import * as shared from "./shared.js";
import { timeline } from "./timeline.js";

const { aside, code, facts, faint, link, moment, section } = shared;

/** @type {(read: Read, detail: Detail, service: Service) => Content} */
export function service(read, detail, service) {
  const usageUrl = detail.Key && under("/usage", service.PathOfService ?? detail.Key);
  const isPart = service.PathOfService !== detail.Key;
  const usage = usageUrl && shared.loaded(read("usage", usageUrl), clients, "calm");
  // History has no record of a failover into a datacenter that is fetched on demand.
  const mayBeUntold = detail.Outcome === "cannot_tell" || service.Condition === "failing_over";
  const past = detail.Key && timeline(read, detail.Key, mayBeUntold);
  const listed = instances(service);
  return html(
    "div",
    "columns",
    // Below a long list, nobody would find the timeline.
    html("div", "wide", service.Instances.Total > 10 || parameter("find") ? [past, listed] : [listed, past]),
    html(
      "div",
      "narrow",
      names(detail, service),
      zones(service.Zones),
      usage && section("usage", isPart ? "Who asks for the service" : "Who asks", usage),
      tags(service),
      policy(detail.Policy),
    ),
  );
}

/** @type {(service: Service) => Content} */
function instances({ Instances, Others, PathOfService }) {
  const rows = shared.table(
    [
      ["Health", "state"],
      ["Instance", "name"],
      ["Why it is served or not", "reason"],
    ],
    Instances.Rows,
    (row) => JSON.stringify([row.NodePath, row.Service.ID, row.Source]),
    instance,
  );
  const rest = `${counted(Others, "other instance lacks", "other instances lack")} the tag or port. `;
  const content = [
    Instances.Total > 0 && shared.paged(Instances, "from", rows),
    Instances.Total === 0 && parameter("find") && faint("No instance matches."),
    Others > 0 && faint(rest, PathOfService && link(PathOfService, "See the whole service")),
  ];
  const finder = shared.finder(Instances, "Find by node, address or tag");
  return content.some(Boolean) && shared.sectionWith("instances", "Instances", finder, content);
}

/** @type {(row: Instance) => Content[]} */
const instance = (row) => [
  shared.fitnessBadge(row.Fitness, row.Served),
  [
    code(socket(row.Address, row.Port)),
    aside(
      link(row.NodePath, row.Node.Node),
      row.Datacenter && ` in ${row.Datacenter}`,
      row.Zone && `, zone ${row.Zone}`,
    ),
    shared.tags(row.Service.Tags),
  ],
  [html("div", "why", row.Reason), shared.fullOutput(row.Checks), aside(`ID ${row.Service.ID}, from ${row.Source}`)],
];

/** @type {(detail: Detail, service: Service) => Element} */
function names({ DomainInternal, Key }, { Names }) {
  /** @type {[string, ?string][]} */
  const all = [["DNS name", DomainInternal], ...Names, ["Key", Key]];
  return section("names", "Names", facts(all.map(([kind, name]) => [kind, name && code(name)])));
}

/** Choosing a zone explains the name as a client there gets it.
 * @type {(all: Zone[]) => Content} */
function zones(all) {
  const chosen = parameter("zone");
  const items = all.map(({ Zone, Condition, Counts }) => {
    const href = changed({ zone: Zone === chosen ? null : Zone });
    const name = Zone === null ? html("span", "faint", "no zone") : shared.choice(Zone, href, Zone === chosen, Zone);
    const state = html("span", "figure", `${working(Counts)} `, shared.conditionBadge(Condition));
    return html("li", { "data-key": `zone ${Zone}` }, name, state);
  });
  const hint = chosen ? `This is what a client in ${chosen} gets.` : "Choose a zone to see what its clients get.";
  return all.length > 0 && section("zones", "Zones", html("ul", "rows", items), aside(hint));
}

/** @type {(usage: Usage) => Content} */
function clients({ Count, Dns, Http, Xds, Watchers, LastAsked, Clients, LastAskedBy, WatchingSince }) {
  const since = ["keyway has been counting since ", moment(WatchingSince), "."];
  if (!LastAsked && Watchers === 0) return faint("Nobody has asked. ", since);
  const ways = Object.entries({ DNS: Dns, HTTP: Http, xDS: Xds }).filter(([, count]) => count > 0);
  // Searching for a client's address finds its node.
  const addresses = Clients.map((q) => {
    const when = html("span", "faint", LastAskedBy[q] && ago(LastAskedBy[q]));
    return html("li", { "data-key": q }, html("a", { href: to(LIST, { q }) }, code(q)), when);
  });
  const all = facts([
    ["Asked", [counted(Count, "time"), aside(ways.map(([way, count]) => `${number(count)} by ${way}`).join(", "))]],
    ["Last", LastAsked && ago(LastAsked)],
    ["Watching now", Watchers > 0 && number(Watchers)],
  ]);
  return [all, html("ul", "rows", addresses), aside(since)];
}

/** @type {(service: Service) => Content} */
function tags({ Tags: { Rows, Total } }) {
  const links = Rows.map(({ Path, Name }) => html("a", { class: "tag", href: to(Path), title: readable(Path) }, Name));
  const more = Total > Rows.length && faint(`And ${number(Total - Rows.length)} more.`);
  return Total > 0 && section("tags", "Tags", html("div", "tags", links), more);
}

/** @type {(keys: PolicyKey[]) => Content} */
function policy(keys) {
  /** @type {(isBuiltIn: boolean) => [string, Content][]} */
  const rows = (isBuiltIn) =>
    keys
      .filter(({ SetBy }) => (SetBy === "built in") === isBuiltIn)
      .map(({ Key, Value, SetBy }) => [Key, [code(JSON.stringify(Value)), !isBuiltIn && aside(SetBy)]]);
  const defaults = html("details", {}, html("summary", {}, "Built-in defaults"), facts(rows(true)));
  return keys.length > 0 && section("policy", "Policy", facts(rows(false)), defaults);
}
