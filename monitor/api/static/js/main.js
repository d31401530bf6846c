// Loads what the address asks for, shows it, and keeps it fresh.

import { showDetails } from "./dialogs/details.js";
import { render } from "./lit.js";
import { page } from "./page.js";
import { loadScene } from "./scene.js";
import { currentView, onViewChange } from "./view.js";

let scene, problem, timer;
let loading = new AbortController();

async function refresh() {
  clearTimeout(timer);
  loading.abort();
  const { signal } = (loading = new AbortController());
  const began = performance.now();
  const outcome = await loadScene(currentView(), signal).catch((error) => error);
  if (signal.aborted) return;
  [scene, problem] = outcome instanceof Error ? [scene, outcome] : [outcome, null];
  if (!problem?.needsToken && !document.hidden) {
    timer = setTimeout(refresh, pause(performance.now() - began));
  }
  draw();
}

/** Milliseconds to the next refresh: more for a long range, and for a slow daemon. */
function pause(took) {
  const span = scene ? scene.range.to - scene.range.from : 0;
  return Math.max(span > 3600 ? 5000 : 2000, Math.min(4 * took, 30_000));
}

function draw() {
  render(page(scene, problem, refresh), document.querySelector("#page"));
  showDetails(problem?.needsToken ? null : scene);
  if (!scene) return;
  const { stream, firing_alerts: firing } = scene.status;
  document.title = `${firing ? `(${firing}) ` : ""}${stream} · Drift Monitor`;
}

onViewChange(() => showDetails(scene));
onViewChange(refresh);
addEventListener("acted", refresh);
addEventListener("themechange", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
draw();
refresh();
