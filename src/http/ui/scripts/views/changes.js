// A list of what was added to answers and removed from them.

/** @import { Content } from "../dom.js" */
/** @import { Change, Gap, History } from "../types.js" */
import { html } from "../dom.js";
import { identity } from "../spans.js";
import { socket } from "../words.js";
import { aside, badge, code, moment, nameLink, table } from "./shared.js";

/** The newest first, with the gaps among them. `isOfCatalog` adds each change's service.
 * @type {(history: History, most: number, isOfCatalog: boolean) => Content} */
export function changes({ Changes, Gaps }, most, isOfCatalog) {
  const all = [...Gaps.map((gap) => ({ ...gap, Time: gap.From })), ...Changes];
  const newest = all.sort((a, b) => Date.parse(a.Time) - Date.parse(b.Time)).reverse();
  return table(
    [
      ["Time", "time"],
      ["Change", "state short"],
      ["Instance", "name"],
      ["Why", "reason"],
    ],
    newest.slice(0, most),
    (row) => ("Change" in row ? `${row.Time} ${row.Name} ${identity(row)}` : row.Time),
    (row) => [moment(row.Time), ...("Change" in row ? ofChange(row, isOfCatalog) : ofGap(row))],
  );
}

/** @type {(change: Change, isOfCatalog: boolean) => Content[]} */
function ofChange({ Change, Name, Node, Address, Port, Reason }, isOfCatalog) {
  const address = code(socket(Address, Port));
  return [
    badge(Change === "added" ? "good" : "bad", Change),
    isOfCatalog ? [nameLink(Name), aside(address, ` on ${Node}`)] : [address, aside(Node)],
    Reason,
  ];
}

/** @type {(gap: Gap) => Content[]} */
const ofGap = ({ To, Reason }) => [badge("calm", "gap"), html("span", "faint", "until ", moment(To)), Reason];
