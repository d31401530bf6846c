// Lays the panels out.

import { keepToken } from "./api.js";
import { capital, shortTime } from "./format.js";
import { html } from "./lit.js";
import { auditPanel } from "./panels/audit.js";
import { banner, banners } from "./panels/banners.js";
import { baselinePanel, rulePanel, silencePanel, zooPanel } from "./panels/controls.js";
import { header } from "./panels/header.js";
import { healthPanel, rejectionPanel } from "./panels/health.js";
import { alertList, decisionList, segmentList } from "./panels/lists.js";
import { tiles } from "./panels/summary.js";
import { timeline } from "./panels/timeline.js";
import { currentView } from "./view.js";

const SIDE = [alertList, decisionList, segmentList, healthPanel];
const BELOW = [zooPanel, rulePanel, silencePanel, baselinePanel, rejectionPanel, auditPanel];

/** `scene` is the last that loaded, if any did, and `problem` why a later one has not. */
export function page(scene, problem, retry) {
  if (problem?.needsToken) return html`${header()}<main>${signIn(problem, retry)}</main>`;
  // Under another stream's name, the last scene would mislead until the new one has loaded.
  const fits = scene && scene.view.stream === currentView().stream;
  return html`
    ${header(scene)}
    <main>${problem ? trouble(problem, fits && scene) : ""}${fits ? panels(scene) : ""}</main>`;
}

const panels = (scene) => html`
  <div class="stack ${scene.isOutdated ? "outdated" : ""}">
    ${banners(scene)} ${tiles(scene)}
    <div class="columns">
      ${timeline(scene)}
      <div class="stack side">${SIDE.map((panel) => panel(scene))}</div>
      <div class="stack">${BELOW.map((panel) => panel(scene))}</div>
    </div>
  </div>`;

function trouble(problem, scene) {
  const caveat = scene ? `What you see is from ${shortTime(scene.now)}.` : "";
  const text = html`<b role="alert">${capital(problem.message)}.</b> ${caveat}`;
  return banner(
    "bad",
    text,
    problem.isOurRequest ? html`<a class="button" href="?">Reset the view</a>` : "",
  );
}

function signIn(problem, retry) {
  const refused = html`<p class="error" role="alert">That token was not accepted.</p>`;
  function submit(event) {
    event.preventDefault();
    keepToken(new FormData(event.target).get("token"));
    retry();
  }
  return html`
    <form class="card sheet sign-in" @submit=${submit}>
      <h2>This daemon needs a token</h2>
      <p class="muted">Enter one from <code>http.tokens</code>. A read token shows the history, and
        an admin token also shows inputs and allows actions. It is kept until this tab closes.</p>
      <label>Token<input name="token" type="password" autocomplete="off" required
        pattern="\\s*[!-~]+\\s*" title="A token has no spaces or accents" /></label>
      ${problem.hadToken ? refused : ""}
      <button class="primary">Open the dashboard</button>
    </form>`;
}
