// Keys beyond the browser's own: `/` to search, and the arrows to go through the results.

/** @type {(search: HTMLInputElement, openFirstResult: () => void) => void} */
export function listenToKeys(search, openFirstResult) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const focused = document.activeElement;
    const stops = [search, ...results()];
    const at = focused instanceof HTMLElement ? stops.indexOf(focused) : -1;
    if (event.key === "/" && !(focused instanceof HTMLInputElement)) {
      search.focus();
      search.select();
    } else if (event.key === "Enter" && focused === search) {
      openFirstResult();
    } else if (event.key === "ArrowDown" && at >= 0) {
      stops[at + 1]?.focus();
    } else if (event.key === "ArrowUp" && at > 0) {
      stops[at - 1]?.focus();
    } else {
      return;
    }
    event.preventDefault();
  });
}

export const results = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("a.result")]);
