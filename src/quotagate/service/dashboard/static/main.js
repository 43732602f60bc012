import { api, byId } from "./common.js";
import { drawOverview, loadEvictions, loadShadow, loadWaiting, startLists } from "./lists.js";
import { loadTree, startTree } from "./tree.js";
import { loadUsage } from "./usage.js";

const REFRESH_MS = 2000;
const USAGE_REFRESH_MS = 10_000;
const TYPING_MS = 150;
const THEMES = ["auto", "light", "dark"];

const search = byId("search");
let selected = "";
let paused = false;
let usageDue = 0;
let round = 0;
let timer;

// Each part fetches, and returns how to draw what it got. A round that was overtaken draws nothing.
async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const started = performance.now();
  const problems = [];
  const attempt = (part) => part.then(
    (draw) => mine === round && draw(),
    (error) => problems.push(error instanceof TypeError ? "quotagate does not answer" : error.message),
  );
  const text = search.value.trim();
  await Promise.all([loadOverview(text, problems), loadTree(text, selected), loadWaiting(text)].map(attempt));
  // A shadow evicts nobody and records nothing.
  const records = byId("shadow").hidden ? [loadEvictions(text)] : [];
  if (records.length && started >= usageDue) records.push(loadUsage(selected));
  await Promise.all(records.map(attempt));
  if (mine !== round) return;
  if (started >= usageDue && !problems.length) usageDue = started + USAGE_REFRESH_MS;
  report(problems);
  // On a large or busy cluster, ask less often.
  timer = setTimeout(tick, Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - started)), 10_000));
}

async function loadOverview(text, problems) {
  const overview = await api("overview");
  const drawShadow = overview.role === "shadow" && (await loadShadow(text));
  if (!overview.current) problems.push("this replica is catching up with the cluster");
  return () => {
    drawOverview(overview);
    byId("shadow").hidden = !drawShadow;
    byId("usage").hidden = byId("evicted").hidden = Boolean(drawShadow);
    if (drawShadow) drawShadow();
  };
}

function report(problems) {
  const text = problems.length ? `This may be out of date: ${[...new Set(problems)].join("; ")}.` : "";
  if (byId("problem").textContent !== text) byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

function tick() {
  if (!paused && !document.hidden) refresh();
}

function select(quota) {
  selected = quota === selected ? "" : quota;
  usageDue = 0;
  refresh();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
  localStorage.setItem("theme", theme);
}

search.addEventListener("input", () => {
  round += 1;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
  }
});
document.addEventListener("visibilitychange", tick);
byId("usage-all").addEventListener("click", () => select(""));
byId("pause").addEventListener("click", (event) => {
  paused = !paused;
  event.target.ariaPressed = paused;
  tick();
});
byId("theme").addEventListener("click", () => {
  setTheme(THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length]);
});

startTree({ changed: refresh, selected: select });
startLists(refresh);
refresh();
setTheme(localStorage.getItem("theme") ?? "auto");
