// Turns a name's changes into the stretches of time in which each instance was served.

/** @import { History, Served } from "./types.js" */

/** @typedef {{from: number, to: number, isServed: boolean, reason: string}} Span */
/** @typedef {{instance: Served, spans: Span[], lastChange: number}} Lane */

const SLOW_REPLY_MS = 5000;

/** @type {(instance: Served) => string} */
export const identity = ({ Node, ID, Address, Port }) => JSON.stringify([Node, ID, Address, Port]);

/** One lane for each instance, the one that changed last first. Nothing is claimed for the time before `start`.
 * @type {(history: History, end: number) => {start: number, lanes: Lane[]}} */
export function lanesOf(history, end) {
  const start = Math.min(knownFrom(history), end - 1);
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  /** @type {(instance: Served, wasServed: boolean) => Lane} */
  const laneOf = (instance, wasServed) => {
    const spans = wasServed ? [{ from: start, to: end, isServed: true, reason: "" }] : [];
    const lane = lanes.get(identity(instance)) ?? { instance, spans, lastChange: 0 };
    lanes.set(identity(instance), lane);
    return lane;
  };

  for (const instance of history.Before) laneOf(instance, true);
  for (const change of history.Changes) {
    const [lane, time] = [laneOf(change, change.Change === "removed"), Date.parse(change.Time)];
    const previous = lane.spans.at(-1);
    if (previous) previous.to = time;
    lane.spans.push({ from: time, to: end, isServed: change.Change === "added", reason: change.Reason });
    lane.lastChange = time;
  }
  return { start, lanes: [...lanes.values()].sort((a, b) => b.lastChange - a.lastChange) };
}

/** A gap at the very start is skipped, or the first minutes of a new keyway would be a sliver.
 * @type {(history: History) => number} */
function knownFrom({ Since, Gaps }) {
  const leading = Gaps.find((gap) => Date.parse(gap.From) <= Date.parse(Since));
  return Date.parse(leading?.To ?? Since);
}

/** A gap that is still open ends when history was read. This draws it out to `end`.
 * @type {(history: History, readAt: number, end: number) => History} */
export function withOpenGap(history, readAt, end) {
  const To = new Date(end).toISOString();
  const Gaps = history.Gaps.map((gap) => (Date.parse(gap.To) > readAt - SLOW_REPLY_MS ? { ...gap, To } : gap));
  return { ...history, Gaps };
}
