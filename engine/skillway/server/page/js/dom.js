// All DOM construction goes through this module. Strings are inserted as text, never as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
// Control and bidirectional characters could hide or reorder the text of an approval request.
const CONTROL_CHARACTERS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const escapeCharacter = (character) =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const isAbsent = (value) => value === null || value === undefined || value === false;

/** Replace the children of `element`. Arrays are flattened; null, false and "" are omitted. */
export function setChildren(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (isAbsent(child) || child === "") continue;
    fragment.append(
      child instanceof Node ? child : String(child).replace(CONTROL_CHARACTERS, escapeCharacter),
    );
  }
  element.replaceChildren(fragment);
  return element;
}

function buildElement(createElement, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Hyperscript: h("a.button", {href, onclick}, "text", …) */
export const h = (selector, ...children) =>
  buildElement((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  buildElement((tag) => document.createElementNS(SVG_NAMESPACE, tag), selector, children);

/** Re-render `element` only when the arguments change, preserving focus and scroll position. */
export function memoizeRender(element, render) {
  let cachedKey;
  return (...args) => {
    const key = JSON.stringify(args);
    if (key !== cachedKey) setChildren(element, render(...args));
    cachedKey = key;
  };
}

let lastId = 0;
export const generateId = () => `element-${++lastId}`;
