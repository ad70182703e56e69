// The page's address, which holds all of a view's state: `#/services?q=web`, or `#` and a key.

export const OVERVIEW = "/";
export const LIST = "/services";
export const TREE = "/_consul";

/** @typedef {Record<string, string | number | null | undefined>} Parameters */

/** Not parsed as a URL, which would take `\` for `/`, and `//` for the start of a host. */
export function current() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return {
    path: /^\/*$/.test(path) ? OVERVIEW : path.replace(/^\/*/, "/"),
    parameters: new URLSearchParams(query.join("?")),
  };
}

/** @type {(name: string) => string} */
export const parameter = (name) => current().parameters.get(name) ?? "";

/** Leaves out the parameters that are empty.
 * @type {(path: string, parameters: Parameters) => string} */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return query ? `${path}?${query}` : path;
}

/** @type {(path: string, parameters?: Parameters) => string} */
export const to = (path, parameters = {}) => `#${withQuery(path, parameters)}`;

/** The open view, with these parameters changed.
 * @type {(changes: Parameters) => string} */
export function changed(changes) {
  const { path, parameters } = current();
  return to(path, { ...Object.fromEntries(parameters), ...changes });
}

/** @type {(nameOrKey: string) => string} */
export const pathOf = (nameOrKey) => (nameOrKey.startsWith("/") ? nameOrKey : `/name/${encodeURIComponent(nameOrKey)}`);

/** A key under a route such as `/history`. Null if a browser would rewrite it into another key.
 * @type {(route: string, key: string) => ?string} */
export function under(route, key) {
  const path = key.replace(/^\/name\//, "/").replaceAll("\\", "%5C");
  return /\/\.\.?(\/|$)/.test(path) ? null : route + path;
}

/** @type {(path: string) => string} */
export function readable(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}
