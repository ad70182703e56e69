// The first view: what is wrong now, and what has just happened.

/** @import { Content } from "../dom.js" */
/** @import { Drain, History, Matches, Miss, Status } from "../types.js" */
/** @import { Tone } from "../words.js" */
/** @import { Read, View } from "./shared.js" */
import { LIST, to } from "../address.js";
import { contact, knownUntil, now } from "../contact.js";
import { html } from "../dom.js";
import { withOpenGap } from "../spans.js";
import { CONDITIONS, counted, duration, number, worstFirst } from "../words.js";
import { changes } from "./changes.js";
import { serviceTable } from "./list.js";
import { aside, code, faint, link, loaded, moment, nameLink, section, table } from "./shared.js";
import { isWell, server, sourceTable, troubles } from "./sources.js";

const MOST_SERVICES = 15;
const MOST_CHANGES = 12;
const MOST_MISSES = 8;

/** @type {(read: Read) => View} */
export function overview(read) {
  const status = read("status", "/status");
  const services = read("services", "/ui/services?health=unhealthy&sort=health");
  const history = read("history", `/history?since=1h&limit=${MOST_CHANGES}`);
  const misses = read("misses", "/misses");
  const [tone, text] = status.data && services.isCurrent ? headline(status.data, services.data) : ["calm", "Overview"];
  const lacksData = status.data?.Sources.some(({ State, Partial }) => Partial || !["live", "stale"].includes(State));
  const content = [
    html("h1", { class: tone, "data-key": "headline" }, contact.fault && text !== "Overview" && "Last known: ", text),
    loaded(status, troubles),
    loaded(services, (matches) => [tiles(matches), attention(matches)]),
    status.data && drains(status.data.Drains),
    html(
      "div",
      "columns",
      html(
        "div",
        "wide",
        section(
          "changes",
          "Recent changes",
          loaded(history, (data) => recent(lacksData ? withOpenGap(data, history.readAt, knownUntil()) : data)),
        ),
        status.data && sourceTable(status.data),
      ),
      html(
        "div",
        "narrow",
        section("misses", "Top misses", loaded(misses, missed)),
        status.data && server(status.data),
      ),
    ),
  ];
  return { title: "Overview", content, isLoaded: services.isCurrent };
}

/** The worst that is true. It says that all is well only if every source is live.
 * @type {(status: Status, matches: ?Matches) => [Tone, string]} */
function headline({ Sources, Problems }, matches) {
  if (!matches) return ["bad", "keyway cannot tell how the services are"];
  const { down = 0, failing_open = 0, cannot_tell = 0, failing_over = 0, degraded = 0 } = matches.Conditions;
  const { warning = 0, resting = 0, empty = 0, healthy = 0 } = matches.Conditions;
  const unwell = Sources.filter((source) => !isWell(source)).length;
  /** @type {(count: number) => string} */
  const have = (count) => counted(count, "service has", "services have");
  /** @type {[number, Tone, (count: number) => string][]} */
  const findings = [
    [down + failing_open, "bad", (count) => `${have(count)} nothing healthy`],
    [cannot_tell, "bad", (count) => `keyway cannot tell about ${counted(count, "service")}`],
    [unwell, "warn", (count) => `${counted(count, "source is", "sources are")} not fully live`],
    [failing_over, "warn", (count) => `${counted(count, "service is", "services are")} failing over`],
    [degraded, "warn", (count) => `${have(count)} failing instances`],
    [warning, "warn", (count) => `${have(count)} warnings`],
    [Problems.length, "warn", (count) => `keyway has ${counted(count, "problem")}`],
    [empty, "calm", (count) => `${have(count)} no instances`],
    [resting, "calm", (count) => `${have(count)} instances taken out`],
    [matches.Total, "warn", (count) => `${have(count)} stale data`],
    [healthy, "good", () => "Every service is healthy"],
  ];
  const [count, tone, say] = findings.find(([count]) => count > 0) ?? [0, "calm", () => "No source has any service"];
  return [tone, say(count)];
}

/** @type {(matches: Matches) => Element} */
function tiles({ Conditions }) {
  const all = worstFirst(Conditions).map(([health, count]) => {
    const { tone, label, meaning } = CONDITIONS[health];
    const attributes = { class: `tile ${tone}`, href: to(LIST, { health }), title: meaning };
    return html("a", attributes, html("strong", {}, number(count)), ` ${label}`);
  });
  return html("div", "tiles", all);
}

/** @type {(matches: Matches) => Content} */
function attention({ Services, Total }) {
  const all = html("a", { href: to(LIST, { health: "unhealthy" }) }, `See all ${number(Total)}`);
  const rows = serviceTable(Services.slice(0, MOST_SERVICES));
  return Total > 0 && section("attention", "Needs attention", rows, Total > MOST_SERVICES && faint(all));
}

/** @type {(all: Drain[]) => Content} */
function drains(all) {
  /** @type {(drain: Drain) => string} */
  const key = ({ Datacenter, Namespace, Service }) => {
    const place = [Datacenter ? ["dc", Datacenter] : [], Namespace === "default" ? [] : ["ns", Namespace]];
    return ["", "_consul", ...place.flat(), "service", Service].map(encodeURIComponent).join("/");
  };
  const rows = table(
    [
      ["Service", "name"],
      ["Instance", "name"],
      ["Until", "name labelled"],
      ["Why", "reason"],
    ],
    all,
    (drain) => `${key(drain)} ${drain.Instance}`,
    (drain) => [
      link(key(drain), drain.Service),
      [code(drain.Instance), aside(`matches ${counted(drain.Matches, "instance")}`)],
      [moment(drain.Until), aside(`in ${duration((Date.parse(drain.Until) - now()) / 1000)}`)],
      [drain.Reason || "No reason was given", aside("since ", moment(drain.Since), drain.By && `, by ${drain.By}`)],
    ],
  );
  return all.length > 0 && section("drains", "Drains", rows);
}

/** @type {(history: History) => Content} */
const recent = (history) =>
  history.Changes.length + history.Gaps.length > 0
    ? changes(history, MOST_CHANGES, true)
    : faint("No answer has changed since ", moment(history.Since), ".");

/** @type {(all: Miss[]) => Content} */
function missed(all) {
  const items = all.slice(0, MOST_MISSES).map(({ Name, Count, Clients }) => {
    const name = html("div", {}, nameLink(Name), aside(`from ${Clients.join(", ")}`));
    return html("li", { "data-key": Name }, name, html("span", "figure", number(Count)));
  });
  return all.length > 0 ? html("ul", "rows", items) : faint("No client has asked for a name that does not exist.");
}
