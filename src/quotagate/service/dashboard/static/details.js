// The selected quota in full.

import { quotaLink } from "./address.js";
import { amount, api, byId, count, el, fill, inBytes, joined, label, piece } from "./common.js";

const COLUMNS = ["min", "max", "used", "runtime", "request"];

export async function loadDetails(name) {
  const { quota } = name ? await api("quota", { name }) : {};
  return {
    path: quota?.path ?? [],
    draw() {
      byId("details").hidden = !name;
      byId("details-title").textContent = name;
      byId("details-link").href = quotaLink(name).href;
      fill(byId("details-body"), quota ? describe(quota) : [el("p", "note", "No quota has this name.")]);
    },
  };
}

function describe(quota) {
  const under = quota.path.length > 0 && ["Under ", ...joined(quota.path.map((name) => quotaLink(name)), " / "), ". "];
  return [
    el("p", "note", ...(under || []), quota.namespace && `Stored in namespace ${quota.namespace}.`),
    quota.fault && el("p", "", `It cannot be used: ${quota.fault}`),
    quota.resources.length > 0 && figures(quota),
    ...quota.resources.map(loan),
    ...quota.problems.map((problem) => el("p", "", `It breaks a rule: ${problem}`)),
    ...(quota.policy ? policy(quota.policy) : []),
    ...quota.policies_above.toReversed().flatMap((above) =>
      [el("h3", "", "Policy of ", quotaLink(above.quota), ", above it"), ...policy(above)]),
  ].filter(Boolean);
}

function figures({ resources, outside }) {
  const cell = (each, column) =>
    each[column] === null || (outside && ["min", "max"].includes(column)) ? "-" : amount(each.name, each[column]);
  return el("table", "",
    el("tr", "", el("th", "", "resource"), ...COLUMNS.map((column) => el("th", "", column))),
    ...resources.map((each) =>
      el("tr", "", el("td", "", label(each.name)), ...COLUMNS.map((column) => el("td", "", cell(each, column))))));
}

function policy({ budget, summary }) {
  return [
    ...Object.keys(budget?.hours ?? {}).map((resource) => balance(budget, resource)),
    ...summary.map((sentence) => el("p", "", sentence)),
  ];
}

function balance({ hours, used_hours: used, percent }, resource) {
  const [scale, unit] = inBytes(resource) ? [2 ** 30, "GiB-hours"] : [1, "hours"];
  const left = Math.max(hours[resource] - used[resource], 0) / scale;
  return el("div", "",
    el("div", "reading",
      el("span", "", `Budget of ${label(resource)}`),
      el("b", "", `${count(Math.floor(left * 10) / 10)} ${unit} left`)),
    el("div", "bar", piece(left ? "guaranteed" : "borrowed", percent[resource], 100)));
}

function loan({ name, borrows, lends, partners }) {
  if (!borrows && !lends) return null;
  const [own, theirs] = borrows ? ["Borrows", "lends"] : ["Lends", "borrows"];
  const others = partners.map(([quota, part]) => el("span", "", quotaLink(quota), ` ${theirs} ${amount(name, part)}`));
  return el("p", "", `${own} ${amount(name, borrows || lends)} ${label(name)}`,
    ...(others.length ? [": ", ...joined(others, ", ")] : []), ".");
}
