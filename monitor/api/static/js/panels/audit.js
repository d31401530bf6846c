// What operators did.

import { seconds, shortTime, words } from "../format.js";
import { html } from "../lit.js";
import { card, table, time } from "../parts.js";

export function auditPanel({ audit }) {
  if (!audit.length) return "";
  const rows = audit.map((each) => {
    const [verb, details] = described(each);
    return html`
      <tr><td>${time(each.time)}</td><td><b>${verb}</b> ${details}</td><td>${each.actor}</td></tr>`;
  });
  const note = html`<small>newest ${audit.length}</small>`;
  return card("Operator actions", table(["Time", "Action", "By"], rows), note);
}

function described({ action, time: taken, arguments: { until, ...others } }) {
  const details = Object.entries(others)
    .filter(([, value]) => value != null)
    .map(([name, value]) => `${words(name)} ${value}`);
  // A silence is lifted by giving it an end that has passed.
  if (seconds(until) <= seconds(taken)) return ["lift silence", details.join(", ")];
  if (until) details.push(`until ${shortTime(seconds(until))}`);
  return [words(action), details.join(", ")];
}
