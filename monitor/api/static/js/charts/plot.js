// A uPlot on the shared time axis: sized to its box, zoomed by dragging, with a common cursor.

import uPlot from "../../vendor/uplot/uPlot.esm.js";
import { openWindowAt } from "../dialogs/window.js";
import { resetZoom, zoomTo } from "../range.js";
import { colour } from "../theme.js";
import { drawEvents } from "./marks.js";

const FONT = "11px Inter, system-ui, sans-serif";
const DRAG = 6; // pixels that the pointer must move for a zoom
const DOUBLE_CLICK_MS = 300;

// How to write ticks that are at least so many seconds apart.
const TIME_LABELS = [
  [365 * 86400, "{YYYY}"],
  [28 * 86400, "{MMM} {YYYY}"],
  [86400, "{MMM} {D}"],
  [60, "{HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0, "{mm}:{ss}.{fff}"],
].map(([step, template]) => [step, uPlot.fmtDate(template)]);

function timeLabels(_plot, ticks, _axis, _space, step) {
  const formatFor = (length) => TIME_LABELS.find(([least]) => length >= least)[1];
  return ticks.map((tick) => {
    if (tick == null) return "";
    const date = new Date(tick * 1000);
    const isMidnight = date.toTimeString().startsWith("00:00:00");
    return formatFor(isMidnight ? Math.max(step, 86400) : step)(date);
  });
}

const axis = (options) => ({
  font: FONT,
  stroke: () => colour("muted"),
  grid: { stroke: () => colour("grid"), width: 1 },
  ticks: { show: false },
  ...options,
});

export class Plot {
  #observer;
  #scene;

  /** `draw` paints over the plot, and `hover` hears of the cursor. Both are given the uPlot. */
  constructor(box, { height, label, y, yAxis, series, bands = [], draw, hover }) {
    const gutter = () => parseInt(getComputedStyle(box).getPropertyValue("--gutter"), 10) || 0;
    const options = {
      width: box.clientWidth,
      height,
      padding: [7, 0, 0, 0],
      legend: { show: false },
      scales: { x: { range: () => this.#span }, y },
      axes: [
        axis({ size: 22, gap: 4, space: 84, values: timeLabels, filter: clearOfTheEdge }),
        axis({ size: gutter, gap: 10, ...yAxis }),
      ],
      series: [{}, ...series],
      bands,
      cursor: {
        y: false,
        sync: { key: "timeline", filters: { pub: (type) => /^mouse(move|leave)/.test(type) } },
        drag: { setScale: false, dist: DRAG },
        bind: { dblclick: () => resetZoom },
        points: { size: 6 },
      },
      hooks: {
        draw: [(plot) => this.#scene && (draw(plot), drawEvents(plot, this.#scene))],
        setCursor: [(plot) => this.#scene && hover(plot)],
        setSelect: [zoomToSelection],
      },
    };
    this.uplot = new uPlot(options, [[], ...series.map(() => [])], box);
    readByKeyboard(this.uplot, label);
    openOnRequest(this.uplot, () => this.#scene);
    const fit = () => box.clientWidth && this.uplot.setSize({ width: box.clientWidth, height });
    this.#observer = new ResizeObserver(fit);
    this.#observer.observe(box);
  }

  get #span() {
    return this.#scene ? [this.#scene.range.from, this.#scene.range.to] : [0, 1];
  }

  show(scene, columns) {
    this.#scene = scene;
    this.uplot.setData(columns);
  }

  destroy() {
    this.#observer.disconnect();
    this.uplot.destroy();
  }
}

/** Arrow keys move the cursor from point to point, so the legend reads out each one's values. */
function readByKeyboard(plot, label) {
  const ariaLabel = `${label}. Arrow keys, Home and End read the values, and Enter opens a window.`;
  Object.assign(plot.over, { tabIndex: 0, role: "application", ariaLabel });
  plot.over.addEventListener("keydown", (event) => {
    const [times] = plot.data;
    const last = times.length - 1;
    const at = plot.cursor.left >= 0 ? plot.cursor.idx : last + 1;
    const index = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (index === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    // Just past the point, since a rounding error before it would fall outside its heat map cell.
    const left = plot.valToPos(times[Math.min(Math.max(index, 0), last)], "x") + 0.01;
    plot.setCursor({ left: Math.max(0, left), top: 0 });
  });
  plot.over.addEventListener("blur", () => plot.setCursor({ left: -10, top: -10 }));
}

/** A click, a tap or Enter opens the window behind the nearest point of the drift chart. */
function openOnRequest(plot, scene) {
  let pressedAt, timer;
  function open(left) {
    const { times, signals } = scene().series;
    const time = plot.posToVal(left, "x");
    const points = times.filter((_, index) => signals.drift?.mean[index] != null);
    const [nearest] = points.sort((a, b) => Math.abs(a - time) - Math.abs(b - time));
    if (nearest) openWindowAt(nearest, scene());
  }
  plot.over.addEventListener("pointerdown", (event) => (pressedAt = event.clientX));
  plot.over.addEventListener("click", ({ clientX, detail: clicks }) => {
    clearTimeout(timer);
    if (clicks > 1 || Math.abs(clientX - pressedAt) >= DRAG) return;
    timer = setTimeout(open, DOUBLE_CLICK_MS, clientX - plot.over.getBoundingClientRect().left);
  });
  plot.over.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") open(plot.cursor.left >= 0 ? plot.cursor.left : plot.over.clientWidth);
  });
}

function clearOfTheEdge(plot, ticks) {
  const room = plot.bbox.width / devicePixelRatio - 26;
  return ticks.map((tick) => (plot.valToPos(tick, "x") < room ? tick : null));
}

function zoomToSelection(plot) {
  const { left, width } = plot.select;
  if (!width) return;
  plot.setSelect({ width: 0, height: 0 }, false);
  zoomTo(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
}
