// Changes what is shown into what should be, and leaves all else in place, so that focus and selection survive.

/** Gives `shown` the children of `wanted`.
 * @type {(shown: Node, wanted: Node) => void} */
export function patchChildren(shown, wanted) {
  const spare = byIdentity(shown);
  const children = [...byIdentity(wanted)].map(([identity, next]) => {
    const kept = spare.get(identity);
    spare.delete(identity);
    if (kept) patch(kept, next);
    return kept ?? next;
  });
  for (const gone of spare.values()) gone.remove();

  let place = shown.firstChild;
  for (const child of children) {
    if (child === place) place = child.nextSibling;
    else keepingFocusAndSelection(child, () => shown.insertBefore(child, place));
  }
}

/** A browser drops both from a node that moves.
 * @type {(node: Node, move: () => void) => void} */
function keepingFocusAndSelection(node, move) {
  const [focused, selection] = [document.activeElement, getSelection()];
  const { anchorNode = null, anchorOffset = 0, focusNode = null, focusOffset = 0 } = selection ?? {};
  move();
  if (focused instanceof HTMLElement && node.contains(focused)) focused.focus({ preventScroll: true });
  if (anchorNode && focusNode && (node.contains(anchorNode) || node.contains(focusNode))) {
    selection?.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  }
}

/** A link is known by its target, so that an update never puts another one under the focus.
 * @type {(parent: Node) => Map<string, ChildNode>} */
function byIdentity(parent) {
  const [children, counts] = [new Map(), new Map()];
  for (const child of parent.childNodes) {
    const marks = child instanceof Element ? ["data-key", "href", "class"].map((name) => child.getAttribute(name)) : [];
    const kind = `${child.nodeName} ${marks.find(Boolean) ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    children.set(`${counts.get(kind)} ${kind}`, child);
  }
  return children;
}

/** @type {(shown: Node, wanted: Node) => void} */
function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown instanceof Text && wanted instanceof Text) patchText(shown, wanted.data);
  if (shown instanceof Element && wanted instanceof Element) {
    patchAttributes(shown, wanted);
    patchChildren(shown, wanted);
  }
  if (shown instanceof HTMLInputElement && shown !== document.activeElement) shown.value = shown.defaultValue;
}

/** Replaces only the part that differs, since a selection in the rest then stays.
 * @type {(shown: Text, text: string) => void} */
function patchText(shown, text) {
  const [old, shorter] = [shown.data, Math.min(shown.length, text.length)];
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  shown.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

/** Whether a `details` is open is the reader's choice.
 * @type {(shown: Element, wanted: Element) => void} */
function patchAttributes(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}
