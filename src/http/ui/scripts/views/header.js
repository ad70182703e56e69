// What stands above every view: the links to the others, the sources, and the loss of contact.

/** @import { Content } from "../dom.js" */
/** @import { Result } from "../reading.js" */
/** @import { Status } from "../types.js" */
import { current, LIST, OVERVIEW, TREE, to } from "../address.js";
import { contact } from "../contact.js";
import { html } from "../dom.js";
import { clock, counted } from "../words.js";
import { badge } from "./shared.js";
import { isWell, standing } from "./sources.js";

const MOST_SOURCES = 3;

/** @type {() => Content} */
export const views = () =>
  Object.entries({ Overview: OVERVIEW, Services: LIST, Tree: TREE }).map(([name, path]) =>
    html("a", { href: to(path), "aria-current": current().path === path && "page" }, name),
  );

/** @type {(status: Result<Status>) => Content} */
export function sources({ data, error }) {
  if (contact.fault) return badge("bad", "no contact");
  if (error) return badge("warn", "sources unknown", error);
  const all = [...(data?.Sources ?? [])].sort((a, b) => Number(isWell(a)) - Number(isWell(b)));
  const shown = all.slice(0, MOST_SOURCES).map((source) => {
    const [tone, state] = standing(source);
    return badge(tone, `${source.Name} ${state}`, source.Error ?? counted(source.Services, "service"));
  });
  return [shown, all.length > MOST_SOURCES && html("span", "faint", `and ${all.length - MOST_SOURCES} more`)];
}

/** It holds no running age, which a screen reader would announce every second.
 * @type {() => Content} */
export function lostContact() {
  const since = contact.index !== null && ` What you see is from ${clock(contact.heardAt)}, and may be wrong by now.`;
  return contact.fault && html("p", {}, html("strong", {}, "No contact with keyway"), `: ${contact.fault}.`, since);
}
