// What is painted over the data: alerts, swaps and thresholds.

import { seconds } from "../format.js";
import { colour } from "../theme.js";

function clipped(plot, paint) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.lineWidth = devicePixelRatio;
  paint(ctx, bbox);
  ctx.restore();
}

function line(ctx, [x0, y0], [x1, y1], stroke, dash = []) {
  ctx.strokeStyle = stroke;
  ctx.setLineDash(dash.map((length) => length * devicePixelRatio));
  ctx.beginPath();
  ctx.moveTo(x0, y0);
  ctx.lineTo(x1, y1);
  ctx.stroke();
}

export function drawEvents(plot, { firing, activations }) {
  const x = (time) => Math.round(plot.valToPos(time, "x", true));
  clipped(plot, (ctx, { top, height }) => {
    ctx.fillStyle = colour("bad", 0.07);
    for (const { from, to } of firing) ctx.fillRect(x(from), top, x(to) - x(from), height);
    for (const swap of activations) {
      const at = x(seconds(swap.activated_at)) + 0.5;
      line(ctx, [at, top], [at, top + height], colour("swap", activations.length > 10 ? 0.3 : 0.6));
    }
  });
}

export function drawThresholds(plot, limits) {
  clipped(plot, (ctx, { left, width }) => {
    for (const limit of limits) {
      const y = Math.round(plot.valToPos(limit, "y", true)) + 0.5;
      line(ctx, [left, y], [left + width, y], colour("bad", 0.9), [5, 4]);
    }
  });
}
