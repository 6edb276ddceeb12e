// Building and updating elements. Strings only ever become text nodes and attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
// The content security policy forbids style attributes, so `vars` sets custom properties through the CSSOM.
const isProperty = (name) => name.startsWith("on") || name === "vars";
const properties = new WeakMap();

/** `h("a.quiet", { href }, "text", child)`. The attributes may be left out; so are children that are null or false. */
export const h = (tag, ...parts) => build((name) => document.createElement(name), tag, parts);
export const svg = (tag, ...parts) => build((name) => document.createElementNS(SVG, name), tag, parts);

/** Make `parent` hold these children, keeping the elements that it has, and so focus, selection and scroll. */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => (present[index] ? update(present[index], node) : parent.append(node)));
  for (const extra of present.slice(wanted.length)) extra.remove();
}

function build(create, tag, parts) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const { class: more, ...attributes } = parts[0]?.constructor === Object ? parts.shift() : {};
  const style = [...classes, more || []].flat().join(" ") || null;
  const own = {};
  for (const [key, value] of Object.entries({ class: style, ...attributes })) {
    if (isProperty(key)) own[key] = value;
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  assign(element, own);
  for (const node of nodes(parts)) element.append(node);
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

function assign(element, own) {
  const { vars = {}, ...handlers } = own;
  for (const key in properties.get(element)) if (key !== "vars") element[key] = null;
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  properties.set(Object.assign(element, handlers), own);
}

function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) {
      if (name !== "style" && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    assign(old, properties.get(fresh));
    show(old, [...fresh.childNodes]);
  }
}
