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

export async function get(path, query = {}) {
  const url = `${path}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(30_000) });
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).message : await response.text());
}

export const api = (name, query) => get(`dashboard/api/${name}`, query);

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const rounded = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
export const count = (number) => plain.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const inBytes = (resource) => /(memory|storage)$|^hugepages-/.test(resource);

export function amount(resource, value) {
  if (resource === "cpu") return count(value / 1000);
  if (!inBytes(resource) || value < 1024) return count(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 6);
  return `${rounded.format(value / 1024 ** power)}${" KMGTPE"[power]}i`;
}

export function age(seconds) {
  const past = Math.max(Date.now() / 1000 - seconds, 0);
  if (past < 60) return "<1m";
  if (past < 7200) return `${Math.floor(past / 60)}m`;
  return past < 172_800 ? `${Math.floor(past / 3600)}h` : `${Math.floor(past / 86_400)}d`;
}

const percent = (value, whole) => `${whole ? Math.min((100 * value) / whole, 100) : 0}%`;

// A piece of a bar that reaches `value` of `whole`.
export function piece(kind, value, whole, property = "width") {
  const node = el("i", kind);
  node.style[property] = percent(value, whole);
  return node;
}
