// Time series plots, with one colour for each mode. They are drawn at the size at which they are displayed.

import { el, setChildren, svg } from "./dom.js";
import { MODES, formatDate, formatDateTime, formatDay, formatShortTime } from "./format.js";

const HEIGHT_PX = 190;
const MARGIN_PX = { top: 10, right: 8, bottom: 24 };
const LABEL_GAP_PX = 8;
const TICK_SPACING_PX = 84;
const DAY_MS = 86_400_000;

// An axis has `ticks`, and `normalise`, which maps a value to the range 0 to 1.
export function createLinearAxis(values) {
  const maximum = Math.max(1, ...values);
  const magnitude = 10 ** Math.floor(Math.log10(maximum / 4));
  const interval = Math.max(1, [1, 2, 5, 10].map((factor) => factor * magnitude).find((candidate) => maximum / candidate <= 4));
  const ticks = Array.from({ length: Math.ceil(maximum / interval) + 1 }, (_, index) => index * interval);
  return { ticks, normalise: (value) => value / ticks.at(-1) };
}

export function createLogAxis(values) {
  const minExponent = Math.floor(Math.log10(Math.min(...values)));
  const maxExponent = Math.max(minExponent + 1, Math.ceil(Math.log10(Math.max(...values))));
  const ticks = Array.from({ length: maxExponent - minExponent + 1 }, (_, index) => 10 ** (minExponent + index));
  return { ticks, normalise: (value) => (Math.log10(value) - minExponent) / (maxExponent - minExponent) };
}

export const createFractionAxis = () => ({ ticks: [0, 0.25, 0.5, 0.75, 1], normalise: (value) => value });

export const renderModeLabel = (mode) => el("span", { class: `mode ${mode}` }, MODES[mode]);

const listModes = (points) => Object.keys(MODES).filter((mode) => points.some((point) => point.mode === mode));

function renderBars(points, getX, getY, stepWidth) {
  const stackTotals = new Map();
  return points.map(({ step, mode, value }) => {
    const base = stackTotals.get(step) ?? 0;
    stackTotals.set(step, base + value);
    const [y, height] = [getY(base + value), getY(base) - getY(base + value)];
    return svg("rect", { class: `bar ${mode}`, x: getX(step) - 0.4 * stepWidth, width: 0.8 * stepWidth, y, height, rx: 1 });
  });
}

function renderLines(points, getX, getY, stepWidth) {
  // Later modes are drawn first, with larger dots, so that one cannot hide another of the same value.
  const modes = listModes(points);
  return modes.toReversed().map((mode) => {
    const modePoints = points.filter((point) => point.mode === mode);
    const getCommand = (step, index) => (modePoints[index - 1]?.step === step - 1 ? "L" : "M");
    const d = modePoints.map(({ step, value }, index) => `${getCommand(step, index)}${getX(step)} ${getY(value)}`).join("");
    const r = (stepWidth < 8 ? 0.6 : 1) * (2.5 + modes.indexOf(mode));
    return [
      svg("path", { class: `line ${mode}`, d }),
      modePoints.map(({ step, value }) => svg("circle", { class: `dot ${mode}`, cx: getX(step), cy: getY(value), r })),
    ];
  });
}

/**
 * One figure from `GET /stats/series`. Hovering, tapping or the arrow keys read out one step.
 * `cursors` maps each plot's `key` to the start time of its selected step, and so keeps it across refreshes.
 */
export function renderPlot(series, { title, key, createAxis, format, formatTick = format, isStacked = false, emptyText }, cursors, signal) {
  const [sinceMs, stepMs] = [Date.parse(series.since), series.step_s * 1000];
  const points = series.points
    .map((point) => ({ step: (Date.parse(point.start) - sinceMs) / stepMs, mode: point.mode, value: point[key] }))
    .filter(({ value }) => value != null && (value > 0 || createAxis !== createLogAxis));
  const caption = el("figcaption", {}, el("h2", {}, title));
  if (!points.length) return el("figure", { class: "card plot" }, caption, el("p", { class: "no-data" }, emptyText));

  const listPointsAt = (step) => points.filter((point) => point.step === step);
  const sumStep = ({ step }) => listPointsAt(step).reduce((sum, { value }) => sum + value, 0);
  const axis = createAxis(points.map(isStacked ? sumStep : ({ value }) => value));
  // A day's step can start up to an hour before midnight, so it is labelled by its midpoint.
  const getStepTime = (step) => sinceMs + (step + (stepMs < DAY_MS ? 0 : 0.5)) * stepMs;
  const formatStep = (step) => (series.steps * stepMs > 2 * DAY_MS ? formatDay : formatShortTime)(getStepTime(step));
  const readout = el("p", { class: "readout", "aria-live": "polite" });
  const cursorLine = svg("line", { class: "cursor", y1: MARGIN_PX.top, y2: HEIGHT_PX - MARGIN_PX.bottom });
  let [leftMargin, stepWidth] = [0, 0];
  const clampStep = (step) => Math.max(0, Math.min(series.steps - 1, step));
  const getSelectedStep = () => (cursors.has(key) ? clampStep(Math.round((cursors.get(key) - sinceMs) / stepMs)) : points.at(-1).step);
  const getX = (step) => leftMargin + (step + 0.5) * stepWidth;
  const getY = (value) => MARGIN_PX.top + (1 - axis.normalise(value)) * (HEIGHT_PX - MARGIN_PX.top - MARGIN_PX.bottom);

  function renderReadout() {
    const step = getSelectedStep();
    for (const attribute of ["x1", "x2"]) cursorLine.setAttribute(attribute, getX(step));
    const values = listPointsAt(step).map(({ mode, value }) => el("span", {}, renderModeLabel(mode), " ", el("b", {}, format(value))));
    setChildren(readout, el("span", {}, (stepMs < DAY_MS ? formatDateTime : formatDate)(getStepTime(step))), values.length ? values : "No data");
  }

  function selectStep(step) {
    cursors.set(key, sinceMs + clampStep(step) * stepMs);
    renderReadout();
  }

  const selectAtPointer = ({ clientX }) => selectStep(Math.floor((clientX - canvas.getBoundingClientRect().left - leftMargin) / stepWidth));
  const canvas = svg("svg", {
    height: HEIGHT_PX,
    role: "img",
    tabindex: 0,
    "aria-label": `${title}. The arrow keys read out each step.`,
    onpointerdown: selectAtPointer,
    onpointermove: selectAtPointer,
    onkeydown: (event) => selectStep(getSelectedStep() + (event.key === "ArrowRight") - (event.key === "ArrowLeft")),
  });

  function drawPlot(widthPx) {
    // The labels are measured, since their width depends on the locale.
    const valueLabels = axis.ticks.map((tick) => svg("text", { y: getY(tick) + 4, "text-anchor": "end" }, formatTick(tick)));
    setChildren(canvas, valueLabels);
    leftMargin = Math.ceil(Math.max(...valueLabels.map((label) => label.getComputedTextLength()))) + LABEL_GAP_PX + 2;
    for (const label of valueLabels) label.setAttribute("x", leftMargin - LABEL_GAP_PX);
    stepWidth = (widthPx - leftMargin - MARGIN_PX.right) / series.steps;
    const labelInterval = [1, 2, 3, 4, 6, 8, 12, 20, 30].find((stepCount) => stepCount * stepWidth >= TICK_SPACING_PX) ?? series.steps;
    for (let step = 0; step < series.steps; step += labelInterval) {
      const label = canvas.appendChild(svg("text", { x: getX(step), y: HEIGHT_PX - 5, "text-anchor": "middle" }, formatStep(step)));
      if (label.getComputedTextLength() / 2 > Math.min(getX(step), widthPx - getX(step))) label.remove();
    }
    canvas.append(
      ...axis.ticks.map((tick) => svg("line", { class: "grid", x1: leftMargin, x2: widthPx - MARGIN_PX.right, y1: getY(tick), y2: getY(tick) })),
      cursorLine,
      ...(isStacked ? renderBars : renderLines)(points, getX, getY, stepWidth).flat(Infinity),
    );
    renderReadout();
  }

  const container = el("div", {}, canvas);
  const observer = new ResizeObserver(([{ contentRect }]) => contentRect.width && drawPlot(contentRect.width));
  observer.observe(container);
  signal.addEventListener("abort", () => observer.disconnect());
  caption.append(el("span", { class: "legend" }, listModes(points).map(renderModeLabel)));
  return el("figure", { class: "card plot" }, caption, container, readout);
}
