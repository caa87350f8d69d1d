// Building and updating elements. Names and owners come from other clients, so
// they enter the page only as text nodes and attribute values, never as markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * Returns a new element. Children that are false, undefined or empty are left out.
 * @param {string} selector a tag and its classes, such as "td.name.wide"
 * @param {...Child} children
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children) {
    if (child) node.append(child);
  }
  return node;
}

/**
 * Sets attributes of an element, and returns it.
 * @param {HTMLElement} node
 * @param {Record<string, string>} attributes
 */
export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/**
 * Gives an element the identity by which `patch` finds it again. The key must be
 * unique among its siblings.
 * @param {string} key
 * @param {HTMLElement} node
 */
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

/** @param {string} id of an element that index.html has */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Makes the children of parent look like the wanted ones, while keeping the nodes
 * that are there. The browser ties selection, focus and scroll position to nodes,
 * so those stay with the same row when rows come and go around it.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const wanted = children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  const present = new Map(identify([...parent.childNodes]));
  const nodes = identify(wanted).map(([identity, node]) => {
    const old = present.get(identity);
    present.delete(identity);
    if (old) update(old, node);
    return old ?? node;
  });
  for (const leftOver of present.values()) parent.removeChild(leftOver);
  arrange(parent, nodes);
}

/**
 * Pairs each node with an identity: its key, or else its place among the siblings
 * of the same tag and class.
 * @param {Node[]} nodes
 * @returns {[string, Node][]}
 */
function identify(nodes) {
  const counts = new Map();
  return nodes.map((node) => {
    const kind = node.nodeName + (node instanceof HTMLElement ? ` ${node.dataset.key ?? node.className}` : "");
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, node];
  });
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function update(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (!(old instanceof HTMLElement && wanted instanceof HTMLElement)) {
    old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === old.getAttribute(name) || name === "open") continue; // the reader opens and closes details
    if (name === "style") old.style.cssText = value ?? ""; // the content security policy forbids the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patch(old, [...wanted.childNodes]);
}

/**
 * Puts the nodes in order. Moving a node would drop its selection and focus, so a
 * node that has either stays where it is, and the others are moved around it.
 * @param {Element} parent
 * @param {Node[]} nodes
 */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && inUse(node) && follows(node, next))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!!selection && !selection.isCollapsed && selection.containsNode(node, true));
}

/**
 * @param {Node} node
 * @param {Node | null} other
 */
const follows = (node, other) => !!other && !!(other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
