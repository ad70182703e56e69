// Numbers, times and states in words.

/** @import { Condition, Counts } from "./types.js" */
import { now } from "./contact.js";

/** @typedef {"bad" | "warn" | "good" | "calm"} Tone */

/** The worst first.
 * @type {Record<Condition, {label: string, tone: Tone, meaning: string}>} */
export const CONDITIONS = {
  down: { label: "down", tone: "bad", meaning: "It has instances, and serves none." },
  cannot_tell: { label: "cannot tell", tone: "bad", meaning: "keyway lacks data that the answer needs." },
  failing_open: { label: "failing open", tone: "bad", meaning: "Nothing is healthy, so it serves failing instances." },
  failing_over: { label: "failing over", tone: "warn", meaning: "Another datacenter gives some or all of its answer." },
  degraded: { label: "degraded", tone: "warn", meaning: "Some of its instances fail." },
  warning: { label: "warning", tone: "warn", meaning: "Some of its instances are in warning." },
  resting: { label: "partly out", tone: "calm", meaning: "Some of its instances are drained or in maintenance." },
  empty: { label: "no instances", tone: "calm", meaning: "It is known, but no instance is registered under the name." },
  stale: { label: "stale", tone: "warn", meaning: "It was healthy when its source was last heard from." },
  healthy: { label: "healthy", tone: "good", meaning: "All of its instances pass." },
};

/** @type {(counts: Partial<Record<Condition, number>>) => [Condition, number][]} */
export const worstFirst = (counts) =>
  /** @type {Condition[]} */ (Object.keys(CONDITIONS)).flatMap((name) => (counts[name] ? [[name, counts[name]]] : []));

/** @type {(count: number) => string} */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @type {(counts: Counts) => string} */
export function working({ Failing, Warning, Resting, Healthy }) {
  return `${number(Healthy + Warning)} of ${number(Healthy + Warning + Resting + Failing)}`;
}

/** @type {(text: string) => string} */
export const sentence = (text) =>
  text.replace(/^(?!keyway)[a-z]/, (letter) => letter.toUpperCase()).replace(/[^.]$/, "$&.");

/** @type {(seconds: number) => string} */
export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @type {(time: string) => string} */
export const ago = (time) => `${duration((now() - Date.parse(time)) / 1000)} ago`;

/** In the browser's time zone, as `2026-03-01T03:12:00`.
 * @type {(time: number) => string} */
export const localTime = (time) =>
  new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

/** With the date, unless that is today's.
 * @type {(time: string | number) => string} */
export function clock(time) {
  const [day, hour = ""] = localTime(new Date(time).getTime()).split("T");
  return localTime(now()).startsWith(`${day}T`) ? hour : `${day} ${hour}`;
}

/** @type {(address: ?string, port: number) => string} */
export function socket(address, port) {
  if (!address) return "no address";
  return address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
}
