// Everything reaches the page as a text node or an attribute, never as markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves what has not changed alone, so that a selection of text survives a refresh.
export function fill(parent, children) {
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export const joined = (nodes, separator) => nodes.flatMap((node, index) => (index ? [separator, node] : [node]));

export async function api(name, query = {}) {
  const url = `dashboard/api/${name}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).message : await response.text());
}

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
export const count = (number) => plain.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const inBytes = (resource) => /(memory|storage)$|^hugepages-/.test(resource);

const FLAVOR = "flavor.quotagate.io/";
export const label = (resource) => (resource.startsWith(FLAVOR) ? `${resource.slice(FLAVOR.length)} flavor` : resource);

export function amount(resource, value) {
  if (resource === "cpu" || (resource.startsWith(FLAVOR) && resource.endsWith("-cpu"))) return count(value / 1000);
  if (!inBytes(resource) || value < 1024) return count(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 6);
  return `${rounded.format(value / 1024 ** power)}${" KMGTPE"[power]}i`;
}

export function duration(past) {
  if (past < 60) return `${Math.floor(past)}s`;
  if (past < 7200) return `${Math.floor(past / 60)}m`;
  return past < 172_800 ? `${Math.floor(past / 3600)}h` : `${Math.floor(past / 86_400)}d`;
}

// Seconds would change the row, and undo a selection of its text, at each refresh.
export function age(seconds) {
  const past = Date.now() / 1000 - seconds;
  return past < 60 ? "<1m" : duration(past);
}

export const moment = (iso) => iso.replace("T", " ").replace("Z", " UTC");

const percent = (value, whole) => `${whole ? Math.min((100 * value) / whole, 100) : 0}%`;

// A piece of a bar that reaches `value` of `whole`.
export function piece(kind, value, whole, property = "width") {
  const node = el("i", kind);
  node.style[property] = percent(value, whole);
  return node;
}
