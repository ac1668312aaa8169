// Animates the Track tab between screens, from each car's keyframes and the screen's clock.
// A car's progress is in laps, and the outline's points are evenly spaced in progress.

import { LABEL_HEIGHT, LABEL_WIDTH, updateLabelOffsets } from "./track_labels.js";

const MARGIN_PIXELS = 30;
const FINISH_LINE_PIXELS = 10; // on each side of the road's centre
const PIT_LANE_PIXELS = 10; // from the road's centre
const CLICK_RADIUS_PIXELS = 28;
const CORRECTION_SECONDS = 1.5; // of race time: the time constant with which a car converges on a new estimate
const MIN_CORRECTION_MS = 250;
const MAX_CORRECTION_LAPS = 0.5; // a larger change is applied at once
const MAX_CLOCK_DRIFT_MS = 5000; // a larger change of the clock is a seek
const LABEL_TRANSITION_MS = 60;

const cars = new Map(); // by driver
const resizeObserver = new ResizeObserver(() => { if (container) fitOutline(), drawFrame(); });
let container, data, clock, layout, frameRequest, lastFrameMs, pressedCar;

document.addEventListener("lapcast:screen", ({ detail: screen }) => {
  const element = screen.data.track_map && document.getElementById("track-map");
  if (element !== container) attachContainer(element);
  if (!container) return;
  const nowMs = performance.now(), previous = clock && { ...clock, time: getRaceTime(nowMs) };
  const isContinuous = previous?.rate > 0 && screen.clock?.rate > 0
    && Math.abs(screen.clock.time - previous.time) < Math.max(previous.rate, screen.clock.rate) * MAX_CLOCK_DRIFT_MS / 1000;
  if (isContinuous) advanceCars(nowMs);
  data = screen.data.track_map;
  clock = { ...(screen.clock ?? { time: data.time, rate: 0 }), receivedMs: lastFrameMs = nowMs };
  updateCars(isContinuous);
  fitOutline();
  drawFrame();
});

function attachContainer(element) {
  cancelAnimationFrame(frameRequest);
  resizeObserver.disconnect();
  cars.clear();
  [container, clock] = [element, null];
  if (!container) return;
  resizeObserver.observe(container);
  // The target is found at the press, because a moving car is elsewhere by the release.
  container.onpointerdown = ({ offsetX: x, offsetY: y }) => { pressedCar = findNearestCar({ x, y }); };
  container.onclick = ({ target }) => target === container && pressedCar?.label.dispatchEvent(new MouseEvent("click", { bubbles: true }));
}

const getRaceTime = (nowMs) => clock.time + clock.rate * (nowMs - clock.receivedMs) / 1000;
const buildAction = (driver) => JSON.stringify({ driver });

function interpolateProgress({ times, progress }, time) {
  const next = times.findIndex((keyframeTime) => keyframeTime > time);
  if (next <= 0) return progress.at(next);
  const weight = (time - times[next - 1]) / (times[next] - times[next - 1]);
  return progress[next - 1] + weight * (progress[next] - progress[next - 1]);
}

// While the clock runs, each car keeps its position, and `correction` holds its distance from the new estimate.
function updateCars(isContinuous) {
  for (const [driver, car] of cars) {
    if (data.cars.some((entry) => entry.driver === driver)) continue;
    for (const element of [car.line, car.dot, car.label]) element.remove();
    cars.delete(driver);
  }
  data.cars.forEach((entry, index) => {
    if (!cars.has(entry.driver)) cars.set(entry.driver, createCar(entry));
    const car = cars.get(entry.driver), estimate = interpolateProgress(entry, clock.time);
    if (!(isContinuous && Math.abs(car.progress - estimate) < MAX_CORRECTION_LAPS)) Object.assign(car, { progress: estimate, labelOffset: null, shownOffset: null });
    const isSelected = entry.driver === data.selected;
    Object.assign(car, { entry, correction: car.progress - estimate, priority: isSelected ? -1 : index });
    for (const element of [car.line, car.dot, car.label]) {
      element.style.setProperty("--team", entry.colour);
      element.classList.toggle("selected", isSelected);
    }
  });
  for (const { dot } of listCarsByPriority().reverse()) dot.parentNode.append(dot);
}

const listCarsByPriority = () => [...cars.values()].sort((first, second) => first.priority - second.priority);

// A label is HTML, because moving SVG text repeats its layout in every frame.
function createCar({ driver }) {
  const appendElement = (selector, tag, attributes) => {
    const parent = container.querySelector(selector);
    return setAttributes(parent.appendChild(document.createElementNS(parent.namespaceURI, tag)), attributes);
  };
  const label = appendElement(".labels", "span", { "data-action": buildAction(driver), style: `width:${LABEL_WIDTH}px;height:${LABEL_HEIGHT}px` });
  label.textContent = driver;
  return { label, dot: appendElement(".dots", "circle", { r: 5, "data-driver": driver }), line: appendElement(".leader-lines", "line", {}) };
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) if (element.getAttribute(name) !== `${value}`) element.setAttribute(name, value);
  return element;
}

// Scales the outline to the container, in pixels, so that labels have the same size on any screen.
function fitOutline() {
  const { clientWidth: width, clientHeight: height } = container;
  const [xRange, yRange] = [0, 1].map((axis) => {
    const values = data.outline.map((point) => point[axis]), [min, max] = [Math.min(...values), Math.max(...values)];
    return { centre: (min + max) / 2, size: max - min };
  });
  const scale = Math.max(Math.min((width - 2 * MARGIN_PIXELS) / xRange.size, (height - 2 * MARGIN_PIXELS) / yRange.size), 0.001);
  const points = data.outline.map(([x, y]) => ({ x: width / 2 + scale * (x - xRange.centre), y: height / 2 + scale * (y - yRange.centre) }));
  const signedArea = points.reduce((sum, point, index) => sum + points.at(index - 1).x * point.y - point.x * points.at(index - 1).y, 0);
  layout = { width, height, points, orientation: Math.sign(signedArea) };
  const formatPath = (vertices) => `M${vertices.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
  setAttributes(container.querySelector(".road"), { d: `${formatPath(points)}Z` });
  setAttributes(container.querySelector(".finish-line"), { d: formatPath([-1, 1].map((side) => locateProgress(0, side * FINISH_LINE_PIXELS).point)) });
}

// Returns the unit vector that points out of the circuit at `progress`, and the point `outwardPixels` along it.
function locateProgress(progress, outwardPixels = 0) {
  const { points, orientation } = layout, position = (progress - Math.floor(progress)) * points.length, weight = position % 1;
  const [from, to] = [0, 1].map((step) => points[(Math.floor(position) + step) % points.length]);
  const [dx, dy] = [to.x - from.x, to.y - from.y], length = orientation * Math.hypot(dx, dy) || 1;
  const outward = { x: dy / length, y: -dx / length };
  return { outward, point: { x: from.x + weight * dx + outwardPixels * outward.x, y: from.y + weight * dy + outwardPixels * outward.y } };
}

function advanceCars(nowMs) {
  const time = getRaceTime(nowMs), elapsedMs = nowMs - lastFrameMs;
  const decay = Math.exp(-elapsedMs / Math.max(1000 * CORRECTION_SECONDS / clock.rate, MIN_CORRECTION_MS));
  for (const car of cars.values()) {
    car.correction *= decay;
    car.progress = Math.max(car.progress, interpolateProgress(car.entry, time) + car.correction);
    car.isInPit = car.entry.pit_visits.some(([entryTime, exitTime]) => entryTime <= time && time < exitTime);
    Object.assign(car, locateProgress(car.progress, car.isInPit ? -PIT_LANE_PIXELS : 0));
  }
}

function drawFrame() {
  const nowMs = performance.now(), orderedCars = listCarsByPriority();
  // A label slides to a new offset, except when the clock is stopped and no frame follows.
  const labelWeight = clock.rate ? 1 - Math.exp((lastFrameMs - nowMs) / LABEL_TRANSITION_MS) : 1;
  advanceCars(nowMs);
  updateLabelOffsets(orderedCars, layout, nowMs);
  for (const car of orderedCars) drawCar(car, labelWeight);
  drawRejoinPoint();
  drawFlag(getRaceTime(nowMs));
  drawPitList(orderedCars.filter((car) => car.isInPit).map((car) => car.entry));
  lastFrameMs = nowMs;
  cancelAnimationFrame(frameRequest);
  if (clock.rate) frameRequest = requestAnimationFrame(drawFrame);
}

const snapToPixel = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio; // keeps text sharp

function drawCar(car, labelWeight) {
  const { point, labelOffset: target } = car, from = car.shownOffset ?? target;
  car.shownOffset = { x: from.x + labelWeight * (target.x - from.x), y: from.y + labelWeight * (target.y - from.y) };
  car.labelPoint = { x: point.x + car.shownOffset.x, y: point.y + car.shownOffset.y };
  setAttributes(car.dot, { cx: point.x, cy: point.y });
  setAttributes(car.line, { x1: point.x, y1: point.y, x2: car.labelPoint.x, y2: car.labelPoint.y });
  car.label.style.transform = `translate(${snapToPixel(car.labelPoint.x - LABEL_WIDTH / 2)}px, ${snapToPixel(car.labelPoint.y - LABEL_HEIGHT / 2)}px)`;
  for (const element of [car.dot, car.label]) element.classList.toggle("in-pit", car.isInPit);
}

function drawRejoinPoint() {
  const car = cars.get(data.selected), marker = container.querySelector(".rejoin");
  if (!car || car.isInPit || data.rejoin_lag === null) return setAttributes(marker, { style: "display:none" });
  const { x, y } = locateProgress(car.progress - data.rejoin_lag).point;
  setAttributes(marker, { cx: x, cy: y, style: `--team:${car.entry.colour}` });
}

function drawFlag(time) {
  const [, style = "", text = ""] = data.flags.findLast(([changeTime]) => changeTime <= time) ?? [];
  const flag = document.getElementById("track-flag");
  if (flag.textContent !== text) Object.assign(flag, { className: `flag ${style}`, textContent: text });
}

function drawPitList(entries) {
  const list = document.getElementById("track-pits"), drivers = entries.map(({ driver }) => driver).join();
  if (list.dataset.drivers === drivers) return;
  list.dataset.drivers = drivers;
  const buttons = entries.map(({ driver, colour }) => setAttributes(Object.assign(document.createElement("button"), { textContent: driver }),
    { class: "badge", style: `--team:${colour}`, "data-action": buildAction(driver) }));
  list.replaceChildren(...(entries.length ? ["In the pits", ...buttons] : []));
}

function findNearestCar({ x, y }) {
  const measureDistance = (car) => Math.min(...[car.point, car.labelPoint].map((point) => Math.hypot(point.x - x, point.y - y)));
  const nearbyCars = [...cars.values()].filter((car) => measureDistance(car) < CLICK_RADIUS_PIXELS);
  return nearbyCars.sort((first, second) => measureDistance(first) - measureDistance(second))[0];
}
