// Views are functions from state to descriptions of elements; this brings the page in line.
// A string always becomes a text node, so nothing that a model or a tool says can be markup.

const SVG = "http://www.w3.org/2000/svg";
const DRAWN = Symbol("the description that an element shows");
const PROPERTIES = new Set(["value", "checked"]);
const NOT_ATTRIBUTES = new Set(["key", "mounted", "updated"]);
const SAME_PLACE_PX = 16;

// A class, so that no parsed JSON can pass for one.
class Description {}

let draw = () => {};
let isDue = false;
let restUntil = 0;
let firstClick = {};

/**
 * Describe an element: `h("a.button", {href}, "Text")`. Besides attributes and `on…` handlers it
 * takes a `key` among its siblings, and `mounted` and `updated`, which are given the element.
 */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return Object.assign(new Description(), { selector, props, children: shown(children) });
}

export function mount(root, view) {
  draw = () => {
    const hooks = [];
    patchChildren(root, shown([view()]), hooks);
    for (const hook of hooks) hook();
  };
  root.addEventListener("click", stopStrayClick, true);
  redraw();
}

/** The second click of a double click must not act on what has taken the first one's place. */
function stopStrayClick(event) {
  const { target, detail: clicks, x, y } = event;
  const control = target.closest("button, a");
  const words = control?.textContent;
  const isInPlace = clicks > 1 && Math.hypot(x - firstClick.x, y - firstClick.y) < SAME_PLACE_PX;
  if (!isInPlace) firstClick = { control, words, x, y };
  else if (control && (control !== firstClick.control || words !== firstClick.words)) {
    event.stopPropagation();
    event.preventDefault();
  }
}

/** Draw again soon. A slow draw is followed by a rest, so that input always gets its turn. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  const now = () => {
    isDue = false;
    const began = performance.now();
    draw();
    restUntil = performance.now() + 2 * (performance.now() - began);
  };
  // A hidden tab gets no frames, and its title must still say when a run needs a person.
  const soon = () => (document.hidden ? now() : requestAnimationFrame(now));
  setTimeout(soon, restUntil - performance.now());
}

/** The class names whose values are true. */
export function classes(names) {
  return Object.keys(names)
    .filter((name) => names[name])
    .join(" ");
}

function shown(children) {
  const isShown = (child) => child != null && child !== false && child !== "";
  return children.flat(Infinity).filter(isShown);
}

function patchChildren(parent, children, hooks) {
  const identify = (seen, child) => {
    const name = child?.selector ? `${child.selector} ${child.props.key ?? ""}` : "";
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return `${name} ${seen.get(name)}`;
  };
  const [before, after, unused] = [new Map(), new Map(), new Map()];
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    unused.set(identify(before, node[DRAWN]), node);
  }
  const nodes = children.map((child) => {
    const identity = identify(after, child);
    const node = unused.get(identity) ?? create(child, parent, hooks);
    unused.delete(identity);
    patch(node, child, hooks);
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(child, parent, hooks) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const [tag] = child.selector.split(".");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  const element = isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (child.props.mounted) hooks.push(() => child.props.mounted(element));
  return element;
}

function patch(node, child, hooks) {
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const old = node[DRAWN];
  if (old === child) return;
  node[DRAWN] = child;
  const { props } = child;
  // First, since a select takes a value only once it has that option.
  if (old?.children.length || child.children.length) patchChildren(node, child.children, hooks);
  if (!old || old.props.class !== props.class) {
    const names = [...child.selector.split(".").slice(1), props.class ?? ""].join(" ").trim();
    if (old || names) node.setAttribute("class", names);
  }
  for (const name in { ...old?.props, ...props }) {
    if (name !== "class") setProp(node, name, props[name], old?.props[name]);
  }
  if (props.updated) hooks.push(() => props.updated(node));
}

function setProp(element, name, value, old) {
  if (PROPERTIES.has(name)) {
    if (element[name] !== value) element[name] = value;
  } else if (value === old || NOT_ATTRIBUTES.has(name)) {
    return;
  } else if (name.startsWith("on")) {
    element.addEventListener(name.slice(2), handle);
  } else if (name === "style") {
    for (const part in { ...old, ...value }) {
      if (value?.[part] !== old?.[part]) element.style.setProperty(part, value?.[part] ?? "");
    }
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value);
  }
}

async function handle(event) {
  if (event.type === "submit") event.preventDefault();
  const handled = event.currentTarget[DRAWN].props[`on${event.type}`]?.(event);
  redraw();
  await handled;
  redraw();
}
