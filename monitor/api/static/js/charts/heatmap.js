// Each layer's drift over time, first layer on top.

import { score } from "../format.js";
import { html } from "../lit.js";
import { isDark } from "../theme.js";
import { Figure, key } from "./figure.js";
import { Plot } from "./plot.js";

const LIGHT = ["#eef3fb", "#b9cdf3", "#8f8fe0", "#b558b8", "#e0475f", "#8f1230"];
const DARK = ["#19212f", "#253f7c", "#5b4bb3", "#b04fa8", "#f2686f", "#ffd08a"];
const SHADES = 48;
const LABEL_ROOM = 17; // pixels from one layer's name to the next
const CHARACTER = 6.2; // pixels

export class Heatmap extends Figure {
  #plot;
  #layers;
  #extent;
  #rows;

  update(scene) {
    this.#layers = scene.layers;
    this.#extent = extentOf(scene.layers.values);
    const { names, times } = scene.layers;
    if (!this.#extent) return this.frame("Layers", "", "No layer was scored in this range.");
    if (names.length !== this.#rows) this.#rebuild(names.length);
    this.#plot.show(scene, [times, times.map(() => null)]);
    this.#caption(this.#plot.uplot);
  }

  #rebuild(rows) {
    this.#rows = rows;
    const height = Math.min(240, Math.max(64, LABEL_ROOM * rows));
    const stride = Math.ceil((rows * LABEL_ROOM) / height);
    const named = [...Array(rows).keys()].filter((row) => row % stride === 0);
    this.#plot?.destroy();
    this.#plot = new Plot(this.box, {
      height: height + 30,
      label: "Layers",
      y: { range: [0, rows], dir: -1 },
      yAxis: {
        grid: { show: false },
        gap: 6,
        splits: named.map((row) => row + 0.5),
        values: (plot) =>
          shortened(
            named.map((row) => this.#layers.names[row] ?? ""),
            plot,
          ),
      },
      series: [{}],
      draw: (plot) => this.#paint(plot),
      hover: (plot) => this.#caption(plot),
    });
  }

  #paint(plot) {
    if (!this.#extent) return;
    const { ctx, bbox } = plot;
    const { times, ends, values } = this.#layers;
    const [low, high] = this.#extent.map(Math.log);
    const shades = ramp();
    const x = (time) =>
      Math.min(
        bbox.left + bbox.width,
        Math.max(bbox.left, Math.round(plot.valToPos(time, "x", true))),
      );
    const y = (row) => Math.round(bbox.top + (bbox.height * row) / values.length);
    const seam = bbox.height / values.length > 8 ? 1 : 0;
    ctx.save();
    values.forEach((cells, row) => {
      cells.forEach((value, column) => {
        if (value == null) return;
        const share = Math.max(0, (Math.log(value) - low) / (high - low));
        const left = x(times[column]);
        ctx.fillStyle = shades[Math.round(share * (SHADES - 1))];
        ctx.fillRect(left, y(row), Math.max(1, x(ends[column]) - left), y(row + 1) - y(row) - seam);
      });
    });
    ctx.restore();
  }

  #caption(plot) {
    if (!this.#extent) return;
    const gradient = `background: linear-gradient(to right, ${isDark() ? DARK : LIGHT})`;
    const [low, high] = this.#extent.map(score);
    const legend = html`
      ${this.#cellUnder(plot)}
      <span class="key">${low}<i class="ramp" .style=${gradient}></i>${high}</span>`;
    this.frame("Layers", legend);
  }

  /** The layer under the pointer or, while that is over another chart, the one that moved most. */
  #cellUnder(plot) {
    if (!(plot.cursor.left >= 0)) return "";
    const { names, times, ends, values } = this.#layers;
    const time = plot.posToVal(plot.cursor.left, "x");
    const column = times.findLastIndex((start, index) => start <= time && time < ends[index]);
    const cells = values.map((row) => row[column] ?? -1);
    const row = plot.over.matches(":hover")
      ? Math.floor(plot.posToVal(plot.cursor.top, "y"))
      : cells.indexOf(Math.max(...cells));
    return cells[row] >= 0 ? key(names[row], score(cells[row])) : "";
  }
}

/** At least two decades wide, so that the noise of a quiet stream does not look like a shift. */
function extentOf(rows) {
  const known = rows.flat().filter((value) => value != null);
  if (!known.length) return null;
  const high = known.reduce((a, b) => Math.max(a, b), 1e-9);
  const low = known.reduce((a, b) => Math.min(a, Math.max(b, high / 1e5)), high);
  return [low, Math.max(high, 100 * low)];
}

function ramp() {
  const stops = isDark() ? DARK : LIGHT;
  return Array.from({ length: SHADES }, (_, shade) => {
    const at = (shade * (stops.length - 1)) / (SHADES - 1);
    const [below, above] = [stops[Math.floor(at)], stops[Math.ceil(at)]];
    return `color-mix(in srgb, ${below}, ${above} ${100 * (at % 1)}%)`;
  });
}

/** Where names do not fit, the ending that they all share goes first. */
function shortened(names, plot) {
  const room = Math.floor((plot.bbox.left / devicePixelRatio - 6) / CHARACTER);
  if (names.every((name) => name.length <= room)) return names;
  const ending = names[0].match(/\.[^.]*$/)?.[0];
  const shared = ending && names.every((name) => name.endsWith(ending)) ? ending.length : 0;
  return names
    .map((name) => name.slice(0, name.length - shared))
    .map((name) => (name.length <= room ? name : `…${name.slice(1 - room)}`));
}
