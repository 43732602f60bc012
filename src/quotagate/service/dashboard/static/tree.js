// The tree. Only the levels that are open are fetched, a page at a time.

import { quotaLink } from "./address.js";
import { amount, api, byId, count, el, fill, label, piece, plural } from "./common.js";

const OPEN_AT_FIRST_UP_TO = 40;
const MOST_OPENED_AT_FIRST = 8;
const BUDGET_WARNING_PERCENT = 80;

const tree = byId("tree");
const open = new Map();
const offsets = new Map();
const nodes = new Map();
let items = [];
let focused = null;
let turned = null;
let listeners;

export function startTree(given) {
  listeners = given;
  tree.addEventListener("keydown", onKey);
  tree.addEventListener("click", (event) => {
    const item = items.find(({ key }) => nodes.get(key).contains(event.target));
    // With a modifier, the browser opens the quota's link elsewhere.
    if (!item || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    focus(item);
    if (event.target.closest(".twisty") && item.row?.children) toggle(item, !item.open);
    else activate(item);
  });
}

export function enterTree(quota) {
  focus(items.find((item) => item.key === quota) ?? items.find((item) => item.row));
}

// `revealed` is a path from the top down to a quota whose row is to be brought into view.
export async function loadTree(search, selected, revealed) {
  for (const name of revealed.slice(0, -1)) open.set(name, true);
  const found = await level("", search, 1, { rows: 0, opened: 0 }, revealed);
  return () => {
    items = found;
    draw(selected);
    if (revealed.length && nodes.has(selected)) scrollTo(nodes.get(selected));
    byId("no-quotas").hidden = found.length > 0;
    byId("no-quotas").textContent = search ? "No quota has that in its name." : "No quotas yet.";
  };
}

async function level(parent, search, depth, budget, revealed) {
  const list = search ? `?${search}` : parent;
  const showing = (search ? revealed.at(-1) : revealed[depth - 1]) ?? "";
  const page = await api("quotas", { parent, search, showing, offset: offsets.get(list) ?? 0 });
  if (showing) offsets.set(list, page.offset);
  budget.rows += page.rows.length;
  const found = [];
  for (const row of page.rows) {
    if (!search && row.children && !open.has(row.name)) open.set(row.name, fits(row, budget));
    const isOpen = !search && row.children > 0 && open.get(row.name);
    found.push({ key: row.name, row, depth, parent, list, open: isOpen, flat: Boolean(search) });
    if (isOpen) found.push(...(await level(row.name, "", depth + 1, budget, revealed)));
  }
  const end = page.offset + page.rows.length;
  const range = `${count(page.offset + 1)}–${count(end)} of ${count(page.total)}`;
  const pager = (word, offset) => ({
    key: `${word} ${list}`, depth, parent, list, offset, text: `${word} page (showing ${range})`,
  });
  if (page.offset) found.unshift(pager("Previous", page.offset - page.size));
  if (end < page.total) found.push(pager("Next", end));
  return found;
}

// Within the tree's own box, so that the page stays with the quota's details.
function scrollTo(node) {
  const [row, box] = [node, tree].map((each) => each.getBoundingClientRect());
  if (row.top < box.top || row.bottom > Math.min(box.bottom, innerHeight)) tree.scrollTop += row.top - box.top;
}

function fits(row, budget) {
  const small = budget.rows + row.children <= OPEN_AT_FIRST_UP_TO;
  return small && ++budget.opened <= MOST_OPENED_AT_FIRST;
}

function draw(selected) {
  const hadFocus = tree.contains(document.activeElement);
  const keys = new Set(items.map(({ key }) => key));
  for (const [key, node] of nodes) {
    if (keys.has(key)) continue;
    node.remove();
    nodes.delete(key);
  }
  // The first and the last page lack the pager that led to them.
  if (!keys.has(focused)) focused = (items.find(({ list, row }) => row && list === turned) ?? items[0])?.key;
  items.forEach((item, index) => {
    if (!nodes.has(item.key)) nodes.set(item.key, el("div", item.row ? "quota" : "pager"));
    const node = nodes.get(item.key);
    if (tree.children[index] !== node) tree.insertBefore(node, tree.children[index] ?? null);
    describe(node, item, selected);
  });
  if (hadFocus && !tree.contains(document.activeElement)) nodes.get(focused)?.focus();
  if (turned !== null) nodes.get(focused)?.scrollIntoView({ block: "nearest" });
  turned = null;
}

function describe(node, item, selected) {
  node.setAttribute("role", "treeitem");
  node.ariaLevel = item.depth;
  node.ariaSelected = item.key === selected;
  node.ariaExpanded = item.row?.children && !item.flat ? item.open : null;
  node.tabIndex = item.key === focused ? 0 : -1;
  node.style.setProperty("--depth", Math.min(item.depth - 1, 8));
  fill(node, item.row ? [title(item), meters(item.row)] : [el("span", "", item.text)]);
}

function title({ row, flat }) {
  const tags = el("div", "tags",
    row.children > 0 && el("span", "note", `${count(row.children)} below`),
    row.waiting > 0 && el("span", "badge alert", `${plural(row.waiting, "pod")} waiting`),
    ...policyBadges(row.policy ?? {}),
    row.problems.length > 0 && el("span", "badge alert", "breaks a rule"),
    !row.may_lend && el("span", "badge", "does not lend"),
    row.outside && el("span", "badge", "outside the tree"),
    row.fault && el("span", "badge alert", row.fault));
  const path = flat && row.path.length > 0 && el("div", "note", `${row.path.join(" / ")} /`);
  const link = Object.assign(quotaLink(row.name), { className: "name", tabIndex: -1 });
  return el("div", "title", el("span", "twisty"), el("div", "", path, link, tags));
}

function policyBadges({ state = "Open", budget, windows = [] }) {
  const spent = budget && Math.max(...Object.values(budget.percent));
  const tone = spent >= 100 ? "alert" : spent >= BUDGET_WARNING_PERCENT ? "warm" : "";
  return [
    state !== "Open" && el("span", "badge alert", state.toLowerCase()),
    budget && el("span", `badge ${tone}`, spent >= 100 ? "budget spent" : `${spent}% of budget`),
    windows.some((each) => each.open) && el("span", "badge cool", "window open"),
  ];
}

function meters(row) {
  return el("div", "meters", ...row.resources.map((each) => meter(each, row.outside)));
}

function meter(figures, outside) {
  const { name, min, max, runtime, request, used, borrows, lends, to_come, capacity } = figures;
  const show = (value) => amount(name, value);
  const ceiling = Math.min(max ?? Infinity, capacity || Infinity);
  const whole = Math.max(Number.isFinite(ceiling) ? ceiling : 0, used, min);
  const bar = el("div", "bar",
    piece("idle", min, whole),
    lends > 0 && piece("lent", used + lends, whole),
    piece(outside ? "neutral" : "borrowed", used, whole),
    piece("guaranteed", Math.min(used, min), whole),
    runtime !== null && piece("runtime", runtime, whole, "left"));
  const limits = outside ? [] : [`min ${show(min)}`, max === null ? "no max" : `max ${show(max)}`];
  if (runtime !== null) limits.push(`runtime ${show(runtime)}`);
  if (request > used) limits.push(`request ${show(request)}`);
  if (to_come > 0) limits.push(`${show(to_come)} held for pods to come`);
  return el("div", "meter",
    el("div", "reading",
      el("span", "", label(name)),
      borrows > 0 && el("span", "badge warm", `borrows ${show(borrows)}`),
      lends > 0 && el("span", "badge cool", `lends ${show(lends)}`),
      el("b", "", `${show(used)} used`)),
    bar,
    el("div", "note", limits.map((each) => each.replaceAll(" ", "\u00a0")).join(" · ")));
}

function focus(item) {
  if (!item) return;
  nodes.get(focused)?.setAttribute("tabindex", -1);
  focused = item.key;
  nodes.get(focused).tabIndex = 0;
  nodes.get(focused).focus();
}

function toggle(item, wanted) {
  open.set(item.key, wanted);
  listeners.changed();
}

function activate(item) {
  if (item.row) return listeners.selected(item.key);
  offsets.set(item.list, item.offset);
  turned = item.list;
  return listeners.changed();
}

function onKey(event) {
  const index = items.findIndex(({ key }) => key === focused);
  const item = items[index];
  const moves = {
    ArrowDown: () => focus(items[index + 1]),
    ArrowUp: () => focus(items[index - 1]),
    Home: () => focus(items[0]),
    End: () => focus(items.at(-1)),
    ArrowRight: () => (item.open ? focus(items[index + 1]) : item.row?.children && toggle(item, true)),
    ArrowLeft: () => (item.open ? toggle(item, false) : focus(items.find(({ key }) => key === item.parent))),
    Enter: () => activate(item),
    " ": () => activate(item),
  };
  if (!item || !moves[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moves[event.key]();
}
