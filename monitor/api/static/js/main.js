// Loads what the address asks for, shows it, and keeps it fresh.

import { showDetails } from "./dialogs/details.js";
import { render } from "./lit.js";
import { obstaclesIn } from "./obstacles.js";
import { page } from "./page.js";
import { loadScene } from "./scene.js";
import { onViewChange } from "./view.js";

const PATIENCE_MS = 10_000; // for an answer, before what is on show counts as out of date
const HIDDEN_PAUSE_MS = 60_000; // a hidden tab still shows its title
const OVERDUE = new Error("the daemon is slow to answer");

let scene, problem, timer;
let loading = new AbortController();

async function refresh() {
  clearTimeout(timer);
  loading.abort();
  const { signal } = (loading = new AbortController());
  const began = performance.now();
  timer = setTimeout(() => show(scene, problem ?? OVERDUE), PATIENCE_MS);
  const outcome = await loadScene(signal).catch((error) => error);
  if (signal.aborted) return;
  clearTimeout(timer);
  if (!outcome.needsToken) timer = setTimeout(refresh, pause(performance.now() - began));
  if (outcome instanceof Error) show(scene, outcome);
  else show(outcome, null);
}

/** Milliseconds to the next refresh: more for a long range, and for a slow daemon. */
function pause(took) {
  if (document.hidden) return HIDDEN_PAUSE_MS;
  const span = scene ? scene.range.to - scene.range.from : 0;
  return Math.max(span > 3600 ? 5000 : 2000, Math.min(4 * took, 30_000));
}

function show(newScene, newProblem) {
  problem = newProblem;
  scene = newScene && !problem?.needsToken ? { ...newScene, isOutdated: Boolean(problem) } : null;
  if (scene) scene.obstacles = obstaclesIn(scene, scene.scope, scene.arrival);
  draw();
}

function draw() {
  render(page(scene, problem, refresh), document.querySelector("#page"));
  showDetails(scene);
  document.title = scene ? `${mark(scene)}${scene.status.stream} · Drift Monitor` : "Drift Monitor";
}

function mark({ isOutdated, status }) {
  if (isOutdated) return "(offline) ";
  if (status.health === "failing") return "(failing) ";
  return status.firing_alerts ? `(${status.firing_alerts}) ` : "";
}

onViewChange(draw);
onViewChange(refresh);
addEventListener("acted", refresh);
addEventListener("sheetchange", () => showDetails(scene));
addEventListener("themechange", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
draw();
refresh();
