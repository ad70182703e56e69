// The pieces that views are made of.

/** @import { Content } from "../dom.js" */
/** @import { Result } from "../reading.js" */
/** @import { Check, Condition, Extent, Fitness } from "../types.js" */
/** @import * as json from "../types.js" */
/** @import { Tone } from "../words.js" */
import { changed, parameter, pathOf, readable, to } from "../address.js";
import { contact } from "../contact.js";
import { html } from "../dom.js";
import { CONDITIONS, clock, number } from "../words.js";

/** @typedef {{status: json.Status, services: json.Matches, detail: json.Detail, misses: json.Miss[],
 *   usage: json.Usage, history: json.History, moment: json.Moment}} Replies */
/** @typedef {<Name extends keyof Replies>(name: Name, url: string, subject?: string) => Result<Replies[Name]>} Read */
/** @typedef {{title: string, content: Content, isLoaded: boolean}} View */
/** A heading, and the class that sets the column's width. @typedef {[string, string]} Column */

const MOST_TAGS = 8;

/** @type {Record<Fitness, [Tone, string]>} */
const FITNESS = {
  failing: ["bad", "failing"],
  warning: ["warn", "warning"],
  resting: ["calm", "taken out"],
  healthy: ["good", "healthy"],
  apart: ["calm", "not counted"],
};

/** @type {(...content: Content[]) => Element} */
export const faint = (...content) => html("p", "faint", content);

/** @type {(text: string) => Element} */
export const code = (text) => html("code", {}, text);

/** A second line in a cell.
 * @type {(...content: Content[]) => Element} */
export const aside = (...content) => html("div", "faint small", content);

/** @type {(path: string, ...content: Content[]) => Element} */
export const link = (path, ...content) => html("a", { href: to(path) }, content);

/** @type {(nameOrKey: string) => Element} */
export const nameLink = (nameOrKey) =>
  link(pathOf(nameOrKey), nameOrKey.startsWith("/") ? readable(nameOrKey) : nameOrKey);

/** A link that changes the open view's parameters. `key` keeps the focus on it when its target changes.
 * @type {(key: string, href: string, isChosen: boolean, ...content: Content[]) => Element} */
export const choice = (key, href, isChosen, ...content) =>
  html("a", { class: "choice", "data-key": key, href, "aria-current": isChosen && "true" }, content);

/** @type {(tone: Tone, text: string, title?: string) => Element} */
export const badge = (tone, text, title) => html("span", { class: `badge ${tone}`, title }, text);

/** @type {(condition: Condition) => Element} */
export function conditionBadge(condition) {
  const { tone, label, meaning } = CONDITIONS[condition];
  return badge(tone, label, meaning);
}

/** @type {(fitness: Fitness, isServed: ?boolean) => Content} */
export const fitnessBadge = (fitness, isServed) => [
  badge(...FITNESS[fitness]),
  isServed !== null && aside(isServed ? "served" : "not served"),
];

/** @type {(tone: Tone, ...content: Content[]) => Element} */
export const notice = (tone, ...content) => html("p", `notice ${tone}`, content);

/** @type {(id: string, heading: Content, ...content: Content[]) => Element} */
export const section = (id, heading, ...content) =>
  html("section", { id, "data-key": id }, html("div", "heading", html("h2", {}, heading)), content);

/** A section with controls beside its heading.
 * @type {(id: string, heading: string, controls: Content, ...content: Content[]) => Element} */
export function sectionWith(id, heading, controls, ...content) {
  const made = section(id, heading, content);
  made.firstElementChild?.append(html("div", "controls", controls));
  return made;
}

/** On a narrow screen each row becomes a card, in which a column of the class `labelled` repeats its heading.
 * @type {<Row>(columns: Column[], rows: Row[], key: (row: Row) => string, cells: (row: Row) => Content[]) => Element} */
export function table(columns, rows, key, cells) {
  const headings = columns.map(([heading, kind]) => html("th", { scope: "col", class: kind }, heading));
  /** @type {(content: Content, at: number) => Element} */
  const cell = (content, at) => html("td", { class: columns[at]?.[1], "data-label": columns[at]?.[0] }, content);
  const body = rows.map((row) => html("tr", { "data-key": key(row) }, cells(row).map(cell)));
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, body));
}

/** Leaves out the facts that have no value.
 * @type {(all: [string, Content][]) => Element} */
export function facts(all) {
  const known = all.filter(([, value]) => value);
  const pairs = known.map(([name, value]) =>
    html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value)),
  );
  return html("dl", {}, pairs);
}

/** One page of a long list, between links to the others. `name` is the parameter that holds its offset.
 * @type {(extent: Extent, name: string, content: Content) => Element} */
export function paged({ Total, Offset, Limit }, name, content) {
  /** @type {(text: string, offset: number) => Content} */
  const step = (text, offset) =>
    offset >= 0 && offset < Total && choice(text, changed({ [name]: offset }), false, text);
  const range = `${number(Offset + 1)} to ${number(Math.min(Offset + Limit, Total))} of ${number(Total)}`;
  const previous = Offset > 0 ? Math.max(0, Offset - Limit) : -1;
  const pager = () => html("div", "pager", faint(range), step("Previous", previous), step("Next", Offset + Limit));
  return html("div", "paged", Total > Limit && pager(), content, Total > Limit && pager());
}

/** The field that narrows a detail's long list. A short list needs none.
 * @type {(extent: Extent, label: string) => Content} */
export function finder({ Total }, label) {
  const value = parameter("find");
  const isNeeded = Total > 10 || value !== "" || document.activeElement?.getAttribute("name") === "find";
  return isNeeded && html("input", { type: "search", name: "find", value, placeholder: label, "aria-label": label });
}

/** @type {(all: string[]) => Content} */
export function tags(all) {
  /** @type {(some: string[]) => Element} */
  const chips = (some) => html("div", "tags", ...some.map((tag) => html("span", "tag", tag)));
  const rest = all.slice(MOST_TAGS);
  const more = rest.length > 0 && html("details", "small", html("summary", {}, `${rest.length} more`), chips(rest));
  return all.length > 0 && [chips(all.slice(0, MOST_TAGS)), more];
}

/** A reason quotes a check's first line, and this gives the rest.
 * @type {(checks: Check[]) => Content} */
export function fullOutput(checks) {
  const long = checks.filter((check) => check.Output.trim().includes("\n"));
  const outputs = long.map((check) => html("pre", {}, `${check.CheckID}: ${check.Output}`));
  return long.length > 0 && html("details", "small", html("summary", {}, "Full output"), outputs);
}

/** @type {(time: string) => Element} */
export const moment = (time) => html("time", { datetime: time, title: time }, clock(time));

/** Draws a reading's data. What has not been read never looks like something that is empty.
 * @type {<T>(result: Result<T>, draw: (data: T) => Content, toneOfError?: Tone) => Content} */
export function loaded({ data, error, readAt }, draw, toneOfError = "warn") {
  if (data === null) return error ? notice(toneOfError, error) : faint("Reading…");
  return [error && !contact.fault && notice("warn", `${error} This is from ${clock(readAt)}.`), draw(data)];
}

/** An accented letter has two spellings in Unicode, and a registry may hold either.
 * @type {(url: string, name: string, text: string) => string} */
export function withSpellings(url, name, text) {
  const spellings = [...new Set([text, text.normalize("NFC"), text.normalize("NFD")])];
  return `${url}&${new URLSearchParams(spellings.map((spelling) => [name, spelling]))}`;
}
