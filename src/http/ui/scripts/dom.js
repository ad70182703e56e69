// Makes elements. Data only ever becomes text nodes and attribute values, never markup.

/** What is not a node or text is left out, so `condition && element` works.
 * @typedef {Node | string | false | null | undefined | Contents} Content */
/** @typedef {Content[]} Contents */
/** A class, or all attributes. `data-key` tells an element from its siblings across updates.
 * @typedef {string | Record<string, string | false | null | undefined>} Attributes */

/** @type {(tag: string, attributes?: Attributes, ...content: Content[]) => Element} */
export const html = (tag, attributes = {}, ...content) => filled(document.createElement(tag), attributes, content);

/** @type {(tag: string, attributes: Attributes, ...content: Content[]) => Element} */
export const svg = (tag, attributes, ...content) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @type {(element: Element, attributes: Attributes, content: Content[]) => Element} */
function filled(element, attributes, content) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value) element.setAttribute(name, value);
  }
  append(element, content);
  return element;
}

/** @type {(element: Element, content: Content) => void} */
function append(element, content) {
  if (Array.isArray(content)) for (const one of content) append(element, one);
  else if (content) element.append(content);
}
