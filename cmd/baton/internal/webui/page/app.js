// Names and owners come from other clients. They enter the page only as text
// nodes and through the title property, never as markup.

const REFRESH_MS = 500;
const MAX_ROWS = 200;
const MAX_CLAIMS = 6; // in one cell
const MAX_LANES = 12;
const MAX_EVENTS = 12;
const MIN_WINDOW_MS = 10_000;
const MAX_WINDOW_MS = 600_000;

const $ = (id) => document.getElementById(id);
let state = null;
let offline = false;

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Replaces children only if they differ, so that selected text stays selected.
function patch(parent, children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) patch(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = text === "";
}

function duration(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

// Gives each owner a hue of its own, the same on every visit.
function coloured(node, label) {
  let hash = 0;
  for (const c of label) hash = (hash * 31 + c.codePointAt(0)) % 9973;
  node.style.setProperty("--hue", Math.round(hash * 137.5) % 360);
  return node;
}

function owner(claim) {
  const node = el("bdi", claim.held ? "owner held" : "owner", claim.owner || "(no label)");
  node.title = `claim ${claim.id}` + (claim.token ? `, token ${claim.token}` : "");
  return coloured(node, claim.owner);
}

function claimLine(claim) {
  const line = el("div", "claim", owner(claim));
  if (claim.shared) line.append(el("span", "mode", claim.limit ? `${claim.weight} of ${claim.limit}` : "shared"));
  if (claim.since) line.append(el("time", "", duration(Date.parse(state.scanned) - Date.parse(claim.since))));
  return line;
}

function claimCell(claims, total) {
  const lines = claims.slice(0, MAX_CLAIMS).map(claimLine);
  if (total > lines.length) lines.push(el("div", "faint", `and ${(total - lines.length).toLocaleString()} more`));
  return el("td", "", ...(total ? lines : [el("span", "faint", "nobody")]));
}

function matches(name, claims) {
  const wanted = $("filter").value.trim().toLowerCase();
  return [name, ...claims.map((c) => c.owner)].some((text) => text.toLowerCase().includes(wanted));
}

function noteOn(locks) {
  const partly = state.truncated ? ` Only ${count(state.locks.length, "name")} were read; start baton ui with a prefix to see others.` : "";
  if (!state.scanned) return state.error ? "Nothing could be read yet." : "Reading the store…";
  if (!state.locks.length) return "No name is held or waited for.";
  if (!locks.length) return "No name or owner matches the filter." + partly;
  return (locks.length > MAX_ROWS ? `The first ${MAX_ROWS} are shown; use the filter to see others.` : "") + partly;
}

function drawLocks() {
  const locks = state.locks.filter((l) => matches(l.name, l.claims));
  const waiting = locks.reduce((sum, l) => sum + l.waiting, 0);
  say($("totals"), locks.length ? `${count(locks.length, "name")}, ${count(waiting, "waiter")}` : "");
  say($("note"), noteOn(locks));
  $("locks").hidden = !locks.length;
  patch($("locks").tBodies[0], locks.slice(0, MAX_ROWS).map((l) => el("tr", "",
    el("td", "name", el("bdi", "", l.name)),
    claimCell(l.claims.filter((c) => c.held), l.holding),
    claimCell(l.claims.filter((c) => !c.held), l.waiting))));
}

// Returns the holds of a name that have ended or go on, each from when it was
// first seen: a store's own times can overlap, as some count from joining.
function holdsOf(name) {
  const changes = state.hand_overs.filter((h) => h.name === name);
  const began = new Map(changes.flatMap((h) => (h.to ?? []).map((c) => [c.id, h.at])));
  const hold = (claim, end) => ({
    claim,
    from: Date.parse(began.get(claim.id) ?? claim.since ?? state.started),
    to: Date.parse(end),
  });
  const holders = state.locks.find((l) => l.name === name)?.claims.filter((c) => c.held) ?? [];
  return [...changes.flatMap((h) => (h.from ?? []).map((c) => hold(c, h.at))), ...holders.map((c) => hold(c, state.scanned))];
}

function lane(name, start, span) {
  const holds = holdsOf(name).filter((h) => h.to >= start).sort((a, b) => a.from - b.from);
  const rowEnds = []; // holds that overlap are stacked
  for (const h of holds) {
    h.row = [...rowEnds, -Infinity].findIndex((end) => end <= h.from);
    rowEnds[h.row] = h.to;
  }
  return el("div", "lane", el("bdi", "", name), el("div", "track", ...holds.map((h) => {
    const bar = coloured(el("span", "hold"), h.claim.owner);
    const from = Math.max(h.from, start);
    bar.title = `${h.claim.owner}, ${duration(h.to - h.from)}`;
    bar.style.right = `${100 - (100 * (h.to - start)) / span}%`;
    bar.style.width = `${(100 * (h.to - from)) / span}%`;
    bar.style.top = `${(100 * h.row) / rowEnds.length}%`;
    bar.style.height = `${100 / rowEnds.length}%`;
    return bar;
  })));
}

function eventLine({ at, name, from = [], to = [] }) {
  const word = (text) => el("span", "faint", text);
  let parts = [...from.map(owner), word("handed to"), ...to.map(owner)];
  if (!from.length) parts = [word("taken by"), ...to.map(owner)];
  if (!to.length) parts = [word("left by"), ...from.map(owner)];
  return el("li", "", el("bdi", "", name), el("span", "", ...parts), el("time", "", clock(at)));
}

function drawTimeline() {
  const latest = state.hand_overs.filter((h) => matches(h.name, [...(h.from ?? []), ...(h.to ?? [])])).reverse();
  const now = Date.parse(state.now);
  const span = Math.min(Math.max(now - Date.parse(state.started), MIN_WINDOW_MS), MAX_WINDOW_MS);
  const recent = latest.filter((h) => Date.parse(h.at) >= now - span);
  const lanes = [...new Set(recent.map((h) => h.name))].slice(0, MAX_LANES).sort().map((name) => lane(name, now - span, span));
  if (lanes.length) {
    lanes.push(el("div", "lane", el("span", ""), el("div", "axis", el("time", "", `${duration(span)} ago`), el("time", "", "now"))));
  }
  patch($("lanes"), lanes);
  patch($("events"), latest.slice(0, MAX_EVENTS).map(eventLine));
  $("quiet").hidden = latest.length > 0;
}

function draw() {
  const last = state?.scanned ? ` Below is what it held at ${clock(state.scanned)}.` : "";
  let [status, problem] = [state?.scanned ? "Live" : "Connecting", ""];
  if (offline) [status, problem] = ["Disconnected", "baton ui does not answer, so the store cannot be read." + last];
  else if (state?.error) [status, problem] = ["Store unreachable", `The store cannot be read (${state.error}).` + last];
  say($("status"), status);
  say($("problem"), problem);
  document.body.classList.toggle("down", problem !== "");
  if (!state) return;
  say($("store"), state.store + (state.prefix ? ` · names starting with ${state.prefix}` : ""));
  drawLocks();
  drawTimeline();
}

async function refresh() {
  try {
    const response = await fetch("state.json", { signal: AbortSignal.timeout(5000) });
    state = await response.json();
    offline = false;
  } catch {
    offline = true;
  }
  setTimeout(refresh, REFRESH_MS);
  draw();
}

$("filter").addEventListener("input", draw);
refresh();
