// The overview, and the lists of waiting pods, evictions and shadow mode's findings.

import { age, amount, api, byId, count, el, fill, get, piece, plural } from "./common.js";

const TONES = { admit: "", gate: "warm", refuse: "alert", evict: "alert" };
let waitingPage = { offset: 0, size: 0 };

export function startLists(changed) {
  for (const [id, step] of [["waiting-previous", -1], ["waiting-next", 1]]) {
    byId(id).addEventListener("click", () => {
      waitingPage.offset = Math.max(waitingPage.offset + step * waitingPage.size, 0);
      changed();
    });
  }
}

export function drawOverview({ quotas, nodes, waiting, resources, role }) {
  const tile = (label, ...rest) => el("div", "card tile", el("div", "note", label), ...rest);
  const figure = (text, rest) => el("div", "figure", el("b", "", text), rest && el("span", "note", rest));
  fill(byId("overview"), [
    tile("Quotas", figure(count(quotas), `on ${plural(nodes, "node")}`)),
    tile(role === "shadow" ? "Pods that would wait" : "Waiting pods", figure(count(waiting))),
    ...resources.map(({ name, used, capacity }) =>
      tile(name,
        figure(amount(name, used), `of ${amount(name, capacity)} used`),
        el("div", "bar", piece("guaranteed", used, capacity)))),
  ]);
  Object.assign(byId("role"), {
    hidden: false,
    textContent: role === "shadow" ? "shadow mode: nothing is enforced" : role,
    className: role === "shadow" ? "badge warm" : "badge",
  });
}

function entry({ badge, tone, subject, aside, message }) {
  return el("li", "",
    el("div", "line", el("span", `badge ${tone}`, badge), el("b", "", subject), el("span", "note", aside)),
    message && el("p", "", message));
}

function list(id, entries, empty) {
  fill(byId(id), entries.length ? entries.map(entry) : [el("li", "note", empty)]);
}

export async function loadWaiting(search) {
  const page = await api("waiting", { search, offset: waitingPage.offset });
  return () => {
    waitingPage = page;
    const more = (row) => row.count - row.pods.length;
    list("waiting", page.rows.map((row) => ({
      badge: row.reason,
      tone: "warm",
      subject: row.pods.join(", ") + (more(row) ? ` and ${count(more(row))} more` : ""),
      aside: `${row.quota} · ${age(row.since)}`,
      message: row.message,
    })), search ? "No waiting pod matches." : "No pod is waiting.");
    const end = Math.min(page.offset + page.size, page.total);
    byId("waiting-pages").hidden = page.total <= page.size;
    byId("waiting-range").textContent = `${count(page.offset + 1)}–${count(end)} of ${count(page.total)}`;
  };
}

const matching = (search, ...texts) => texts.some((text) => text?.includes(search.toLowerCase()));
const naming = (message, pod) => (pod && !message.includes(pod) ? `For ${pod}: ${message}` : message);

export async function loadEvictions(search) {
  const { rows } = await api("evictions");
  const shown = rows.filter((row) => matching(search, row.pod, row.quota, row.for_pod));
  return () => list("evictions", shown.map((row) => ({
    badge: row.cause,
    tone: "alert",
    subject: row.pod,
    aside: `${row.quota} · ${age(row.time)} ago`,
    message: naming(row.message, row.for_pod),
  })), search ? "No eviction matches." : "Nobody has been evicted.");
}

export async function loadShadow(search) {
  const { totals, findings, runtimes } = await get("shadow");
  return () => {
    fill(byId("shadow-totals"), Object.entries(totals).map(([action, total]) =>
      el("span", `badge ${total ? TONES[action] : ""}`, `${action} ${count(total)}`)));
    const shown = findings.filter((row) => matching(search, row.name, row.quota, row.for_pod));
    list("findings", shown.map((row) => ({
      badge: `would ${row.action}`,
      tone: TONES[row.action],
      subject: `${row.kind} ${row.name}`,
      aside: `${row.quota} · ${row.reason} · ${age(row.time)} ago`,
      message: naming(row.message, row.for_pod),
    })), "Nothing would have been gated, refused or evicted.");
    drawRuntimes(runtimes, search);
  };
}

function drawRuntimes({ compared, differing, differences }, search) {
  byId("compared").textContent = compared
    ? `They differ on ${count(differing)} of ${plural(compared, "quota")}.`
    : "No quota carries a runtime written by Koordinator.";
  const shown = differences.filter((row) => matching(search, row.quota));
  byId("differences").hidden = shown.length === 0;
  fill(byId("differences"), shown.map(({ quota, resource, quotagate, koordinator }) => entry({
    badge: resource,
    tone: "",
    subject: quota,
    aside: `quotagate ${amount(resource, quotagate)} · Koordinator ${amount(resource, koordinator)}`,
  })));
}
