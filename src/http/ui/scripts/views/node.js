// A node: its checks, and the instances that run on it.

/** @import { Content } from "../dom.js" */
/** @import { Check, Detail, Hosted, NodeDetail, Paged } from "../types.js" */
import { parameter } from "../address.js";
import { html } from "../dom.js";
import { socket } from "../words.js";
import * as shared from "./shared.js";

const { aside, badge, code, facts, faint, section, table } = shared;
const TONES = /** @type {const} */ ({ critical: "bad", warning: "warn", passing: "good" });
const MAINTENANCE = "_node_maintenance";

/** @type {(checks: Check[]) => Check[]} */
const worstFirst = (checks) => Object.keys(TONES).flatMap((status) => checks.filter((one) => one.Status === status));

/** @type {(node: NodeDetail) => Content} */
export function nodeBadge({ Checks }) {
  const [worst] = worstFirst(Checks ?? []);
  if (Checks?.some((check) => check.CheckID === MAINTENANCE)) return badge("calm", "in maintenance");
  return worst && badge(TONES[worst.Status], worst.Status);
}

/** @type {(detail: Detail, node: NodeDetail) => Content} */
export function node({ DomainInternal }, { Checks, Instances, Address, Datacenter, TaggedAddresses, Meta }) {
  const unread = () => shared.notice("warn", "keyway cannot read these now.");
  /** @type {(pairs: Record<string, ?string>) => Element} */
  const coded = (pairs) => facts(Object.entries(pairs).map(([name, value]) => [name, value && code(value)]));
  const finder = Instances && shared.finder(Instances, "Find a service");
  return html(
    "div",
    "columns",
    html(
      "div",
      "wide",
      section("checks", "Checks of the node", Checks ? checks(Checks) : unread()),
      shared.sectionWith("instances", "Services", finder, Instances ? instances(Instances) : unread()),
    ),
    html(
      "div",
      "narrow",
      section("names", "Names", coded({ "DNS name": DomainInternal, Address, Datacenter }), coded(TaggedAddresses)),
      Object.keys(Meta).length > 0 && section("meta", "Meta", coded(Meta)),
    ),
  );
}

/** @type {(all: Check[]) => Element} */
function checks(all) {
  if (all.length === 0) return faint("The node has no checks of its own.");
  return table(
    [
      ["Status", "state"],
      ["Check", "name"],
      ["Output", "reason"],
    ],
    worstFirst(all),
    (check) => check.CheckID,
    ({ Status, Name, CheckID, Output }) => [
      badge(TONES[Status], Status),
      [Name, Name !== CheckID && aside(CheckID)],
      Output && html("pre", {}, Output),
    ],
  );
}

/** @type {(all: Paged<Hosted>) => Element} */
function instances(all) {
  if (all.Total === 0) return faint(parameter("find") ? "No service matches." : "No service runs on it.");
  /** @type {(check: Check) => Element} */
  const brief = ({ Name, CheckID, Status, Output }) =>
    aside(`${Name || CheckID}: `, html("span", TONES[Status], Status), Output && `, ${Output.trim().split("\n")[0]}`);
  const rows = table(
    [
      ["Health", "state"],
      ["Service", "name"],
      ["Why, and its checks", "reason"],
    ],
    all.Rows,
    (row) => `${row.Path} ${row.ID}`,
    (row) => [
      shared.fitnessBadge(row.Fitness, row.Served),
      [shared.link(row.Path, row.Service), aside(code(socket(row.Address, row.Port))), shared.tags(row.Tags)],
      [html("div", "why", row.Reason), worstFirst(row.Checks).map(brief), shared.fullOutput(row.Checks)],
    ],
  );
  return shared.paged(all, "from", rows);
}
