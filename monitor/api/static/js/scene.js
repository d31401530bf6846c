// Gathers everything that one view shows.

import { get } from "./api.js";
import { scopeOf } from "./assignment.js";
import { firingSpans, reignsOf } from "./charts/events.js";
import { chartsOf, seriesOf } from "./charts/specs.js";
import { iso, seconds } from "./format.js";
import { restores } from "./labels.js";
import { rangeOf } from "./range.js";
import { aligned, cells } from "./series.js";
import { amend, currentView } from "./view.js";

const POINTS = 320;
const LISTED = 200;
const ACTIVATED = ["active", "rolled_back"];
const UNFINISHED = ["held", "approval", "applying", "reverting"];
const WHOLE_STREAM = "";

export async function loadScene(signal) {
  const [about, opened] = await Promise.all([get("about", {}, signal), loadOpened(signal)]);
  signal.throwIfAborted();
  // An address that names its stream shows the same thing after the config has gained another.
  const stream =
    (opened.decision ?? opened.alert ?? opened.window)?.stream ??
    currentView().stream ??
    about.streams[0];
  amend({ stream });
  const view = currentView();
  const ask = (path, query) => get(path, { stream, ...query }, signal);
  // The status comes before the zoo and the swaps, so its generation is never newer than they are.
  const { streams, contents, table, rules } = await all({
    streams: items(get("status", {}, signal)),
    contents: ask("contents"),
    table: items(get("signals", {}, signal)),
    rules: items(ask("rules")),
  });
  const status = streams.find((each) => each.stream === stream);
  const signals = Object.fromEntries(table.map((each) => [each.name, each]));
  const charts = chartsOf(table, contents.signals, rules, view);
  const now = seconds(about.time); // the daemon's clock, since the browser's may be wrong
  const [first, last] = [contents.first, contents.last].map((time) => seconds(time) || now);
  const range = rangeOf(view, now, first, last);
  const scope = scopeOf(status, view.segment);
  const parts = await Promise.all([
    loadEvents(ask, range, view),
    loadCharts(ask, range, view, charts),
    loadLatest(ask, range, view, contents.signals),
    loadStanding(ask, scope, signal),
  ]);
  const known = { view, scope, now, range, about, streams, status, signals, rules, charts };
  const scene = Object.assign(known, opened, ...parts);
  const arrival = scene.zoo.find((model) => model.arrival)?.arrival;
  return { ...scene, arrival, reigns: reignsOf(scene), firing: firingSpans(scene.alerts, now) };
}

const during = (range) => ({ since: iso(range.from), until: iso(range.to) });
const items = async (answer) => (await answer).items;

/** Like Promise.all, for an object. */
async function all(promises) {
  const values = await Promise.all(Object.values(promises));
  return Object.fromEntries(Object.keys(promises).map((name, index) => [name, values[index]]));
}

function loadCharts(ask, range, view, charts) {
  const scope = { ...during(range), segment: view.segment, points: POINTS };
  const answers = seriesOf(charts).map(async ([name, query]) => ({
    ...(await ask("series", { ...scope, ...query })),
    name,
  }));
  const ranking = { by: view.rank === "peak" ? "max" : "mean", search: view.search, limit: LISTED };
  return all({
    series: Promise.all(answers).then((each) => aligned(each, range)),
    layers: ask("heatmap", scope).then((answer) => cells(answer, range)),
    models: ask("models", scope),
    segments: ask("segments", { ...during(range), ...ranking }),
  });
}

/** The last figures of one segment in the range: the chosen one, or that of the newest window. */
async function loadLatest(ask, range, view, stored) {
  const [newest] = await items(
    ask("windows", { ...during(range), segment: view.segment, limit: 1 }),
  );
  const segment = newest?.segment ?? view.segment;
  async function last(signal) {
    const known = newest?.[signal] ?? newest?.signals[signal];
    if (known != null || !stored.includes(signal)) return known;
    // Labels come late, and retention leaves only the roll-ups of old windows.
    const { points } = await ask("series", { ...during(range), segment, signal, points: POINTS });
    return points.at(-1)?.mean;
  }
  const figures = {
    drift: last("drift"),
    labelled: last("accuracy"),
    estimated: last("estimated_accuracy"),
  };
  return { latest: { segment, ...(await all(figures)) } };
}

async function loadEvents(ask, range, view) {
  // Alerts and decisions about old records are made later than the records' own time.
  const query = { since: iso(range.from), until: range.name ? null : iso(range.to), limit: LISTED };
  const segment = view.segment == null ? null : [view.segment, WHOLE_STREAM];
  const { episodes, open, decisions, activations } = await all({
    episodes: ask("alerts", { ...query, segment }),
    open: items(ask("alerts", { ...query, segment, state: "firing" })),
    decisions: ask("swaps", { ...query, segment: view.segment }),
    activations: items(ask("swaps", { ...query, segment: view.segment, state: ACTIVATED })),
  });
  return {
    alerts: [...new Map([...open, ...episodes.items].map((alert) => [alert.id, alert])).values()],
    swaps: decisions.items,
    activations: activations.filter((swap) => !restores(swap)),
    more: { alerts: Boolean(episodes.next), swaps: Boolean(decisions.next) },
  };
}

/** What holds now, whatever range is on show. */
const loadStanding = (ask, scope, signal) =>
  all({
    zoo: items(ask("zoo", { segment: scope })),
    baselines: items(ask("baselines")),
    silences: items(ask("silences")),
    pending: ask("alerts", { state: "pending", limit: LISTED }),
    streamAlerts: items(ask("alerts", { state: "firing", segment: WHOLE_STREAM })),
    unfinished: items(ask("swaps", { phase: UNFINISHED, limit: LISTED })),
    rejections: items(ask("rejections", { limit: 20 })),
    audit: items(ask("audit", { limit: 20 })),
    traffic: ask("traffic", { since: "59m", points: 61 }),
    outbox: items(get("outbox", {}, signal)),
  });

/** A link may name something outside the range, or something that retention has removed. */
function loadOpened(signal) {
  const { decision, alert, window } = currentView();
  const one = (table, id) =>
    id &&
    get(`${table}/${Number(id)}`, {}, signal).catch((error) => {
      if (!error.isOurRequest) throw error;
      return { id, isMissing: true };
    });
  return all({
    decision: one("swaps", decision),
    alert: one("alerts", alert),
    window: one("windows", window),
  });
}
