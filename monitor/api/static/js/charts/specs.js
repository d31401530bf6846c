// The charts of a scene, worked out from the daemon's table of signals and from the rules.

import { capital } from "../format.js";
import { fraction, linear, logarithmic } from "./scales.js";

const TONES = ["accent", "amber", "swap", "sky", "teal", "good"];

// What to do about each `needs` of the table.
const REMEDIES = {
  baseline: "a baseline from `drift-monitor calibrate`",
  labels: "labels",
  outputs: "the model's outputs",
  estimate: "labels in that baseline",
};

/**
 * A chart for each family of signals, and one with a choice of all that is left. A chart has
 * `lines`, and a line has the `query` of its series and the `name` under which that is kept.
 */
export function chartsOf(table, stored, rules, view) {
  const lineOf = ({ name, label }, index = 0) => ({
    name,
    label,
    tone: TONES[index % TONES.length],
    query: { signal: name },
    rules: rules.filter((rule) => !rule.layer && rule.judges === name),
    hasInterval: stored.includes(`${name}_low`),
  });
  // A signal that needs nothing is there with the first window, before `stored` has it.
  const mayBeThere = ({ name, needs }) => stored.includes(name) || !needs.length;
  const kin = Map.groupBy(table, (signal) => signal.family);
  const families = [...kin].filter(([family]) => family).map(([family, members]) => ({
    name: family,
    title: capital(family),
    scale: scaleOf(members[0]),
    lines: members.map(lineOf).filter((_, index) => mayBeThere(members[index])),
    hint: members.some(mayBeThere) ? "None in this range." : whatItNeeds(members),
  }));
  const single = (signal) => ({ line: lineOf(signal), scale: scaleOf(signal), worse: signal.worse });
  const choices = [
    ...kin.get(null).filter(({ name }) => stored.includes(name)).map(single),
    ...choicesForRules(table, rules),
  ];
  const chosen = choices.find(({ line }) => line.name === view.signal) ?? choices[0];
  return { families, choices, chosen };
}

/** The table has no row for one layer's drift, nor for the p-value of a signal. */
function choicesForRules(table, rules) {
  const row = (name) => table.find((signal) => signal.name === name);
  const unlisted = rules.filter((rule) => rule.layer || !row(rule.judges));
  const bySeries = Map.groupBy(unlisted, ({ layer, judges }) => (layer ? `layer:${layer}` : judges));
  return [...bySeries].map(([name, same]) => {
    const [{ layer, signal, judges }] = same;
    const { label, worse } = row(signal);
    const line = {
      name,
      label: layer ? `${label} of ${layer}` : `${label}, p-value`,
      tone: TONES[0],
      query: { signal: judges, layer },
      rules: same,
    };
    return { line, scale: logarithmic, worse: layer ? worse : "lower" };
  });
}

function scaleOf({ subject, family, max }) {
  if (subject === "inputs") return logarithmic; // distances and p-values span decades
  if (max === 1) return fraction;
  return family ? logarithmic : linear; // a family's members can be decades apart
}

function whatItNeeds(members) {
  const sentence = ({ label, needs }) =>
    `${label} needs ${new Intl.ListFormat("en").format(needs.map((need) => REMEDIES[need]))}.`;
  return members.filter(({ needs }) => needs.every((need) => REMEDIES[need])).map(sentence).join(" ");
}

/** The series that the charts draw, as [name, query]. */
export function seriesOf({ families, chosen }) {
  const lines = [...families.flatMap((chart) => chart.lines), chosen?.line ?? []].flat();
  const ends = (name) => [`${name}_low`, `${name}_high`].map((signal) => [signal, { signal }]);
  return lines.flatMap(({ name, query, hasInterval }) => [
    [name, query],
    ...(hasInterval ? ends(name) : []),
  ]);
}
