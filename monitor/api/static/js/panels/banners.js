// What is wrong with the stream, and whatever waits for an operator.

import { approve, giveBack, unpin } from "../actions.js";
import { count } from "../format.js";
import { whoseSwap } from "../labels.js";
import { html } from "../lit.js";
import { obstaclesIn } from "../obstacles.js";
import { actionButton, prose, time } from "../parts.js";
import { href } from "../view.js";

// The built-in alerts that ask something of a person. The others repeat a problem of health.
const ADVICE = {
  "model-adapted": "An adapted model is serving",
  "model-unreadable": "A model cannot be read",
  "retraining-needed": "Retraining is needed",
  "swap-failed": "A swap failed",
  "target-differs": "The servers have another model",
};

const MOST_SWAPS = 3;

export const banner = (tone, text, buttons) =>
  html`<div class="banner ${tone}"><p>${text}</p><div class="buttons">${buttons}</div></div>`;

export const banners = (scene) =>
  [problems, unready, advice, waitingSwaps, nextStep, badRange].map((each) => each(scene));

const link = (changes, text) => html`<a class="button" href=${href(changes)}>${text}</a>`;
const headed = (headline, text) => html`<b>${headline}:</b> ${prose(text)}`;

const problems = ({ status }) =>
  status.problems.map(({ text, since, has_lasted: hasLasted }) =>
    banner(
      hasLasted ? "bad" : "warn",
      headed(html`${hasLasted ? "Failing" : "Warning"} since ${time(since)}`, `${text}.`),
    ),
  );

/** The replica lists each failing stream too, which that stream's own problems explain. */
const unready = ({ about }) =>
  Object.entries(about.problems)
    .filter(([part]) => !about.streams.includes(part))
    .map(([part, problem]) => banner("bad", headed(`This replica is not ready (${part})`, problem)));

const advice = ({ streamAlerts, status, obstacles }) =>
  streamAlerts
    .filter(({ rule }) => Object.hasOwn(ADVICE, rule))
    .map(({ id, rule, summary }) =>
      banner("bad", headed(ADVICE[rule], `${summary}.`), [
        link({ alert: id }, "See the alert"),
        rule === "target-differs"
          ? actionButton("Give back", () => giveBack(status), obstacles.giveBack)
          : "",
      ]),
    );

/** Those of the chosen segment, or else all. Trouble comes first, and then the largest. */
function waitingSwaps(scene) {
  const { scope, unfinished } = scene;
  const size = ({ segments }) => segments?.length ?? Number.MAX_SAFE_INTEGER;
  const swaps = unfinished
    .filter(({ segments }) => !scope || !segments || segments.includes(scope[0]))
    .sort((a, b) => Boolean(b.problem) - Boolean(a.problem) || size(b) - size(a));
  const shown = swaps.length > MOST_SWAPS + 1 ? swaps.slice(0, MOST_SWAPS) : swaps;
  const others = swaps.length - shown.length;
  return [
    shown.map((swap) => waitingSwap(swap, scene)),
    others ? banner("warn", `${count(others)} more swaps wait. They are under Decisions.`) : "",
  ];
}

function waitingSwap(swap, scene) {
  const { status } = scene;
  const { id, from_model: from, reason, problem, segments } = swap;
  const [name, obstacles] = [whoseSwap(swap), obstaclesIn(scene, segments)];
  const primary = { look: "primary" };
  const retrying = problem && `${problem}. It is being tried again.`;
  const [tone, headline, text, button] = {
    held: [
      "warn",
      `${name} waits, as ${from} is pinned`,
      `${reason}.`,
      actionButton("Unpin", () => unpin(status, segments), obstacles.unpin, {
        label: `Unpin ${from}`,
      }),
    ],
    approval: [
      "warn",
      `${name} ${swap.state === "recommended" ? "is recommended" : "needs approval"}`,
      `${reason}.`,
      actionButton("Approve", () => approve(status, swap), obstacles.approve, primary),
    ],
    applying: problem
      ? ["warn", `${name} is held up`, retrying]
      : ["swap", `${name} is being applied`, `${reason}.`],
    reverting: [
      "bad",
      `${name} failed, and the servers are not yet back on ${from}`,
      retrying || "the serving target has not confirmed it.",
    ],
  }[swap.phase];
  return banner(tone, headed(headline, text), [link({ decision: id }, "Review"), button]);
}

/** The next step has a line for each swap that waits, and those have banners of their own. */
function nextStep({ status, unfinished }) {
  const isTold = (line) =>
    unfinished.some(({ id, phase }) => phase !== "reverting" && line.startsWith(`Swap ${id} `));
  const lines = status.next_step?.split("\n").filter((line) => !isTold(line)) ?? [];
  return lines.map((line) => banner("plain", headed("Next", line)));
}

const badRange = ({ range }) =>
  range.problem &&
  banner(
    "warn",
    headed("The range in the address is ignored", `${range.problem}.`),
    link({ range: null, from: null, to: null }, "Remove it"),
  );
