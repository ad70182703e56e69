// What a name has served: a bar for each instance, the changes behind it, and the answer at one moment.

/** @import { Content } from "../dom.js" */
/** @import { Lane } from "../spans.js" */
/** @import { Gap, History, Moment } from "../types.js" */
/** @import { Read } from "./shared.js" */
import { changed, parameter, under, withQuery } from "../address.js";
import { knownUntil } from "../contact.js";
import { html, svg } from "../dom.js";
import { identity, lanesOf, withOpenGap } from "../spans.js";
import { clock, counted, localTime, socket } from "../words.js";
import { changes } from "./changes.js";
import { aside, choice, code, faint, loaded, moment, section, sectionWith } from "./shared.js";

const WINDOWS = ["10m", "1h", "24h", "7d"];
const MOST_READ = 1000;
const MOST_LANES = 12;
const MOST_CHANGES = 10;
const MOST_SERVED = 200;
/** In percent, so that a flap of one second still shows in a week. */
const THINNEST = 0.4;

/** `mayBeUntold` is whether the present may be in a gap.
 * @type {(read: Read, key: string, mayBeUntold: boolean) => Content} */
export function timeline(read, key, mayBeUntold) {
  const url = under("/history", key);
  if (!url) return section("timeline", "Timeline", faint("A browser cannot ask for this name. Use keyway history."));
  const [since, at] = [parameter("since") || "1h", parameter("at")];
  const windows = WINDOWS.map((one) => choice(one, changed({ since: one }), one === since, one));
  const history = read("history", withQuery(url, { since, limit: MOST_READ }), key);
  const value = Number.isNaN(Date.parse(at)) ? "" : localTime(Date.parse(at));
  const field = html("input", { type: "datetime-local", step: "1", name: "at", value });
  return sectionWith(
    "timeline",
    "Timeline",
    windows,
    loaded(history, (data) => past(mayBeUntold ? withOpenGap(data, history.readAt, knownUntil()) : data), "calm"),
    html("label", "at", "What did it serve at ", field),
    at && html("div", { id: "moment" }, loaded(read("moment", withQuery(url, { at })), served)),
  );
}

/** @type {(history: History) => Content} */
function past(history) {
  const end = knownUntil();
  const { start, lanes } = lanesOf(history, end);
  const drawn = lanes.filter((lane) => lanes.length <= MOST_LANES || lane.lastChange > 0).slice(0, MOST_LANES);
  const undrawn = lanes.slice(drawn.length);
  const steady = undrawn.filter((lane) => lane.lastChange === 0).length;
  const rows = drawn.map((lane) => {
    const { Address, Port, Node } = lane.instance;
    const label = html("div", "label", code(socket(Address, Port)), html("span", "faint small", ` ${Node}`));
    return html(
      "div",
      { class: "lane", "data-key": identity(lane.instance) },
      label,
      bar(lane, history.Gaps, start, end),
    );
  });
  const legend = Object.entries({ served: "served", out: "not served", gap: "no record" }).map(([kind, text]) =>
    html("span", `legend ${kind}`, text),
  );
  const axis = html("div", "axis small", html("span", {}, clock(start)), legend, html("span", {}, clock(end)));
  const events = history.Changes.length + history.Gaps.length;
  return [
    drawn.length > 0 && html("div", "lanes", rows, html("div", "lane", html("div", {}), axis)),
    undrawn.length > steady && aside(`${counted(undrawn.length - steady, "more instance")} changed before these.`),
    steady > 0 && aside(`${counted(steady, "instance was", "instances were")} served with no change.`),
    history.Truncated && aside(`Only the last ${counted(MOST_READ, "change")} are drawn.`),
    events > 0 ? changes(history, MOST_CHANGES, false) : faint("No change since ", moment(history.Since), "."),
    events > MOST_CHANGES && aside("For the earlier changes, use ", code("keyway history"), "."),
  ];
}

/** @type {(lane: Lane, gaps: Gap[], start: number, end: number) => Element} */
function bar({ spans }, gaps, start, end) {
  /** @type {(time: number) => number} */
  const percent = (time) => Math.min(100, Math.max(0, ((time - start) / (end - start)) * 100));
  /** @type {(kind: string, from: number, to: number, text: string) => Content} */
  const stretch = (kind, from, to, text) => {
    const width = Math.max(THINNEST, percent(to) - percent(from));
    const x = Math.min(percent(from), 100 - width);
    const place = { class: kind, x: `${x.toFixed(2)}%`, width: `${width.toFixed(2)}%`, height: "100%" };
    return to > start && svg("rect", place, svg("title", {}, `From ${clock(from)}: ${text}`));
  };
  /** @type {(isServed: boolean, kind: string, text: string) => Content} */
  const stretches = (isServed, kind, text) =>
    spans
      .filter((span) => span.isServed === isServed)
      .map(({ from, to, reason }) => stretch(kind, from, to, reason ? `${text}; ${reason}` : text));
  const outages = spans.filter((span) => !span.isServed).length;
  // Later ones are drawn on top, so that a short outage is not hidden by its neighbours.
  return svg(
    "svg",
    { role: "img", "aria-label": `Removed ${counted(outages, "time")}` },
    stretches(true, "served", "served"),
    stretches(false, "out", "not served"),
    gaps.map((gap) => stretch("gap", Date.parse(gap.From), Date.parse(gap.To), gap.Reason)),
  );
}

/** @type {(moment: Moment) => Content} */
function served({ Time, Instances }) {
  const items = Instances.slice(0, MOST_SERVED).map(({ Address, Port, Node }) =>
    html("li", {}, code(socket(Address, Port)), html("span", "faint small", ` ${Node}`)),
  );
  const cut = Instances.length > MOST_SERVED && ` These are the first ${MOST_SERVED}.`;
  const count = html("p", {}, "At ", moment(Time), ` it served ${counted(Instances.length, "instance")}.`, cut);
  return [count, html("ul", "keys", items)];
}
