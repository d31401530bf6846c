// Numbers and times as people read them. Times are in the browser's zone.

const UNKNOWN = "–";
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const day = { month: "short", day: "numeric" };
const formatter = (options) => new Intl.DateTimeFormat("en", options);
const TODAY = formatter({ ...clock, second: "2-digit" });
const EARLIER = formatter({ ...day, ...clock });
const FULL = formatter({
  ...day,
  ...clock,
  year: "numeric",
  second: "2-digit",
  timeZoneName: "short",
});
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const seconds = (text) => Date.parse(text) / 1000;
export const iso = (time) => new Date(time * 1000).toISOString();

export function score(value) {
  if (value == null) return UNKNOWN;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e6)) return value.toExponential(1).replace(".0", "");
  return String(Number(value.toPrecision(size < 0.01 ? 2 : 3)));
}

export const percent = (value) => (value == null ? UNKNOWN : `${Math.round(100 * value)}%`);
export const count = (value) => (value == null ? UNKNOWN : value.toLocaleString("en"));
export const compact = (value) => COMPACT.format(value);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const segmentName = (segment) => segment || "(no segment)";
export const shortVersion = (version) => version?.slice(0, 12) ?? UNKNOWN;

export function duration(length) {
  const [unit, size] = UNITS.find(([, each]) => length >= 2 * each) ?? UNITS.at(-1);
  return `${Math.max(0, Math.round(length / size))} ${unit}`;
}

export const ago = (text, now) => (text ? `${duration(now - seconds(text))} ago` : "never");

export function shortTime(time) {
  const date = new Date(time * 1000);
  return (date.toDateString() === new Date().toDateString() ? TODAY : EARLIER).format(date);
}

export function period({ from, to }) {
  const write = to - from < 86400 ? shortTime : (time) => EARLIER.format(time * 1000);
  return `${write(from)} to ${write(to)} (${duration(to - from)})`;
}

export const fullTime = (time) => FULL.format(time * 1000);
