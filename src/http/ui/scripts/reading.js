// One reply of keyway's that is kept current for as long as a view asks for it.

import { contact, getJson, now, Refusal } from "./contact.js";

const TIMEOUT_MS = 15_000;
const RETRY_MS = 3000;

/** When to read again, in milliseconds since the last read ended.
 * @typedef {object} Pace
 * @property {number} moved If the catalog has changed.
 * @property {number} [anyway] For what changes without the catalog.
 */

/** What a view gets. With both `data` and `error`, the data is from before the error.
 * @template T
 * @typedef {{data: ?T, error: ?string, readAt: number, isCurrent: boolean}} Result
 */

/** @type {Result<never>} */
const UNREACHABLE = { data: null, error: "Without contact, this cannot be shown.", readAt: 0, isCurrent: false };

/** @template T */
export class Reading {
  #pace;
  #arrived;
  #subject = "";
  #url = "";
  /** @type {?AbortController} */
  #running = null;
  /** The last read of `#url`.
   * @type {?{endedAt: number, index: ?number, wasAnswered: boolean}} */
  #last = null;
  /** @type {Result<T>} */
  #result = { data: null, error: null, readAt: 0, isCurrent: false };

  /**
   * @param {Pace} pace
   * @param {() => void} arrived
   */
  constructor(pace, arrived) {
    this.#pace = pace;
    this.#arrived = arrived;
  }

  /** What is known of `url`; reads it if that is due. Another URL of the same subject, such as the list's next
   * page, gives the old data until the new arrives. Another subject's data is never given.
   * @type {(url: string, subject?: string) => Result<T>} */
  of(url, subject = url) {
    if (contact.fault) {
      // The last data stays, for when the reader comes back to its view.
      this.#stop();
      return url === this.#url && this.#result.isCurrent ? this.#result : UNREACHABLE;
    }
    if (url !== this.#url) {
      this.#stop();
      const data = subject === this.#subject ? this.#result.data : null;
      this.#result = { ...this.#result, data, error: null, isCurrent: false };
      [this.#url, this.#subject] = [url, subject];
    }
    if (this.#isDue()) this.#read();
    return this.#result;
  }

  /** For when no view shows it, so that it does not come back as if it were current. */
  forget() {
    this.#stop();
    if (!contact.fault) [this.#url, this.#subject] = ["", ""];
  }

  #stop() {
    this.#running?.abort();
    [this.#running, this.#last] = [null, null];
  }

  #isDue() {
    if (this.#running || contact.index === null) return false;
    if (!this.#last) return true;
    const { moved, anyway = Infinity } = this.#pace;
    const waited = performance.now() - this.#last.endedAt;
    if (!this.#last.wasAnswered) return waited >= RETRY_MS;
    return waited >= (this.#last.index === contact.index ? anyway : moved);
  }

  async #read() {
    const [running, index] = [new AbortController(), contact.index];
    this.#running = running;
    const reply = getJson(this.#url, AbortSignal.any([running.signal, AbortSignal.timeout(TIMEOUT_MS)]));
    const [read] = await Promise.allSettled([reply]);
    if (running.signal.aborted) return;

    const wasAnswered = read.status === "fulfilled" || read.reason instanceof Refusal;
    if (read.status === "fulfilled") {
      this.#result = { data: read.value, error: null, readAt: now(), isCurrent: true };
    } else if (wasAnswered) {
      this.#result = { data: null, error: read.reason.message, readAt: now(), isCurrent: true };
    } else {
      const data = this.#result.isCurrent ? this.#result.data : null;
      this.#result = { ...this.#result, data, error: "keyway did not answer." };
    }
    [this.#running, this.#last] = [null, { endedAt: performance.now(), index, wasAnswered }];
    this.#arrived();
  }
}
