// What operators did.

import { inWords } from "../assignment.js";
import { seconds, shortTime, words } from "../format.js";
import { html } from "../lit.js";
import { card, table, time } from "../parts.js";

export function auditPanel({ audit }) {
  if (!audit.length) return "";
  const rows = audit.map((each) => {
    const [verb, details] = described(each);
    return html`
      <tr>
        <td>${time(each.time)}</td>
        <td><b>${verb}</b> ${details}</td>
        <td>${each.arguments.segments ? "" : each.arguments.active_model}</td>
        <td>${each.actor}</td>
      </tr>`;
  });
  const note = html`<small>newest ${audit.length}</small>`;
  return card("Operator actions", table(["Time", "Action", "Active then", "By"], rows), note);
}

function described({ action, time: taken, arguments: { until, lifted, active_model, ...others } }) {
  const details = Object.entries(others)
    .filter(([, value]) => value)
    .map(([name, value]) => `${words(name)} ${Array.isArray(value) ? inWords(value) : value}`);
  // The entries of the first release tell a lifted silence only by an end that has passed.
  if (lifted || seconds(until) <= seconds(taken)) return ["lift silence", details.join(", ")];
  if (until) details.push(`until ${shortTime(seconds(until))}`);
  return [action.replace("-", " "), details.join(", ")];
}
