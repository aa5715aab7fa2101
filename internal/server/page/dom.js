// Elements are built here and nowhere else, and strings only ever become text nodes.

// Characters that hide or reorder text are shown as escapes.
const invisible = /[\0-\x08\x0b-\x1f\x7f-\x9f\p{Bidi_Control}]/gu;
const visible = text => text.replace(invisible, c => '\\u' + c.charCodeAt(0).toString(16).padStart(4, '0'));

const nodes = children => children.flat(Infinity)
  .filter(child => child || child === 0)
  .map(child => child instanceof Node ? child : document.createTextNode(visible(String(child))));

function build(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(element.style, value);
    else if (name.startsWith('on')) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodes(children));
  return element;
}

// h('a.node.bad', {href}, ...children); the attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const isDrawn = tag === 'svg' || tag === 'path';
  return build(isDrawn ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag || 'div'), classes, children);
}

export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

// patch is fill that keeps the elements that are there, and so the focus, selection, scrolling and animations.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old.nodeType === Node.TEXT_NODE) { if (old.data !== next.data) old.data = next.data; }
    else patchElement(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(old, next) {
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === 'style') old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const event of ['onclick', 'onpointermove', 'onpointerleave']) old[event] = next[event];
  patch(old, [...next.childNodes]);
}
