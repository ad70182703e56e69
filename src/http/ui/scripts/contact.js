// Whether keyway answers. No request waits for a change, since all tabs share a browser's six connections to a host.

const PULSE_MS = 1000;
const PULSE_TIMEOUT_MS = 3000;

/** keyway answered, with an error. */
export class Refusal extends Error {}

export const contact = {
  /** Why keyway cannot be read. Null while it can. @type {?string} */
  fault: null,
  /** The catalog's index. Null before the first pulse. @type {?number} */
  index: null,
  /** keyway's time at its last pulse. */
  heardAt: Date.now(),
  /** How far keyway's clock is ahead of the browser's. */
  skew: 0,
};

/** keyway's time. */
export const now = () => Date.now() + contact.skew;

/** The time up to which the page knows what happened. */
export const knownUntil = () => (contact.fault ? contact.heardAt : now());

/** @type {(url: string, signal: AbortSignal) => Promise<any>} */
export async function getJson(url, signal) {
  // Against the origin, since fetch refuses a URL that inherits the password in the page's own.
  const response = await fetch(new URL(url, location.origin), { signal, cache: "no-store" });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.Error ?? `the reply has status ${response.status}`);
}

/** Calls `beat` after each pulse, whether keyway answered it or not.
 * @type {(beat: () => void) => Promise<never>} */
export async function keepContact(beat) {
  for (;;) {
    try {
      const pulse = await getJson("/ui/pulse", AbortSignal.timeout(PULSE_TIMEOUT_MS));
      const heardAt = Date.parse(pulse.Time);
      Object.assign(contact, { fault: null, index: pulse.Index, heardAt, skew: heardAt - Date.now() });
    } catch (error) {
      contact.fault = error instanceof Refusal ? error.message : "it does not answer";
    }
    // In a task of its own, so that a fault in drawing cannot stop the pulse.
    queueMicrotask(beat);
    await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
  }
}
