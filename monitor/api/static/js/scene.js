// Gathers everything that one view shows.

import { get } from "./api.js";
import { firingSpans, reignsOf } from "./charts/events.js";
import { signalsToChart } from "./charts/specs.js";
import { iso, seconds } from "./format.js";
import { rangeOf } from "./range.js";
import { aligned, cells } from "./series.js";

const POINTS = 320;
const LISTED = 200;
const ACTIVATED = ["active", "rolled_back"];
const UNFINISHED = ["approval", "applying", "reverting"];

export async function loadScene(view, signal) {
  const about = await get("about", {}, signal);
  const stream = view.stream ?? about.streams[0];
  const ask = (path, query) => get(path, { stream, ...query }, signal);
  const [contents, table] = await Promise.all([ask("contents"), items(get("signals", {}, signal))]);
  const signals = Object.fromEntries(table.map((each) => [each.name, each]));
  const stored = table.filter(({ name }) => contents.signals.includes(name));
  const now = seconds(about.time); // the daemon's clock, since the browser's may be wrong
  const [first, last] = [contents.first, contents.last].map((time) => seconds(time) || now);
  const range = rangeOf(view, now, first, last);
  const parts = await Promise.all([
    loadStatus(stream, signal),
    loadEvents(ask, range, view),
    loadActivations(ask, range),
    loadOpened(view, signal),
    loadCharts(ask, range, view, stored),
    loadStanding(ask, signal),
  ]);
  const scene = Object.assign({ view, now, range, about, signals, stored }, ...parts);
  const lived = { from: Math.max(range.from, first), to: Math.min(range.to, now) };
  const reigns = reignsOf(scene.activations, lived, scene.status.active_model);
  // With more swaps than one page holds, the first stretch had models that are not known here.
  if (scene.hasMoreActivations) reigns.shift();
  return { ...scene, reigns, firing: firingSpans(scene.alerts, now) };
}

const during = (range) => ({ since: iso(range.from), until: iso(range.to) });
const items = async (answer) => (await answer).items;

/** Like Promise.all, for an object. */
async function all(promises) {
  const values = await Promise.all(Object.values(promises));
  return Object.fromEntries(Object.keys(promises).map((name, index) => [name, values[index]]));
}

async function loadStatus(stream, signal) {
  const streams = await items(get("status", {}, signal));
  return { streams, status: streams.find((each) => each.stream === stream) };
}

function loadCharts(ask, range, view, stored) {
  const query = { ...during(range), segment: view.segment, points: POINTS };
  const answers = signalsToChart(stored, view).map((signal) => ask("series", { ...query, signal }));
  return all({
    series: Promise.all(answers).then((each) => aligned(each, range)),
    layers: ask("heatmap", query).then((answer) => cells(answer, range)),
    segments: ask("segments", { ...during(range), by: "mean", limit: LISTED }),
  });
}

async function loadEvents(ask, range, view) {
  // Alerts and decisions about old records are made later than the records' own time.
  const query = { since: iso(range.from), until: range.name ? null : iso(range.to), limit: LISTED };
  const { episodes, open, decisions } = await all({
    episodes: ask("alerts", { ...query, segment: view.segment }),
    open: items(ask("alerts", { ...query, segment: view.segment, state: "firing" })),
    decisions: ask("swaps", query),
  });
  return {
    alerts: [...new Map([...open, ...episodes.items].map((alert) => [alert.id, alert])).values()],
    swaps: decisions.items,
    more: { alerts: Boolean(episodes.next), swaps: Boolean(decisions.next) },
  };
}

/** The nearest swap on either side tells which model was active in a range that has none. */
async function loadActivations(ask, range) {
  const { since, until } = during(range);
  const { before, within, after } = await all({
    before: items(ask("swaps", { state: ACTIVATED, until: since, limit: 1 })),
    within: ask("swaps", { state: ACTIVATED, since, until, limit: LISTED }),
    after: items(ask("swaps", { state: ACTIVATED, since: until, order: "oldest", limit: 1 })),
  });
  const activations = new Map(
    [...before, ...within.items, ...after].map((swap) => [swap.id, swap]),
  );
  return { activations: [...activations.values()], hasMoreActivations: Boolean(within.next) };
}

const loadStanding = (ask, signal) =>
  all({
    rules: items(ask("rules")),
    zoo: items(ask("zoo")),
    unfinished: items(ask("swaps", { phase: UNFINISHED })),
    lastSwap: items(ask("swaps", { state: ACTIVATED, limit: 1 })).then(([swap]) => swap),
    rejections: items(ask("rejections", { limit: 20 })),
    audit: items(ask("audit", { limit: 20 })),
    traffic: ask("traffic", { since: "59m", points: 61 }),
    outbox: items(get("outbox", {}, signal)),
  });

/** A link may name a decision or an alert outside the range, or one that retention has removed. */
function loadOpened({ decision, alert }, signal) {
  const one = (table, id) =>
    id &&
    get(`${table}/${Number(id)}`, {}, signal).catch((error) => {
      if (!error.isOurRequest) throw error;
      return { id, isMissing: true };
    });
  return all({ decision: one("swaps", decision), alert: one("alerts", alert) });
}
