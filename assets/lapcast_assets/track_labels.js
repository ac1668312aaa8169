// Positions the track map's labels so that none covers another, or a car. All lengths are in pixels.

export const LABEL_WIDTH = 28;
export const LABEL_HEIGHT = 14;
const DOT_RADIUS = 6;
const LABEL_GAP = 2;
const REVIEW_INTERVAL_MS = 600; // between searches for a better offset, while a label is unobstructed
const MIN_COST_REDUCTION = 8; // a label keeps its offset unless another is better by this much
const ROAD_COST = 25; // of covering the road, where a car would soon displace the label
const ROAD_POINT_STEP = 3; // one outline point in this many is tested
const OUTWARD_WEIGHT = 0.25;

const listMultiples = (step, count) => Array.from({ length: 2 * count + 1 }, (_, index) => step * (index - count));
const OFFSETS = listMultiples(8, 13).flatMap((x) => listMultiples(8, 13).map((y) => ({ x, y, length: Math.hypot(x, y) })))
  .sort((first, second) => first.length - second.length);

const addOffset = (point, offset) => ({ x: point.x + offset.x, y: point.y + offset.y });
const isNear = (first, second, width, height) => Math.abs(first.x - second.x) < width && Math.abs(first.y - second.y) < height;
const coversPoint = (label, point) => isNear(label, point, LABEL_WIDTH / 2 + DOT_RADIUS, LABEL_HEIGHT / 2 + DOT_RADIUS);
const coversLabel = (label, car) => car.labelOffset && isNear(label, addOffset(car.point, car.labelOffset), LABEL_WIDTH + LABEL_GAP, LABEL_HEIGHT + LABEL_GAP);

// Sets each car's `labelOffset` from its `point` and `outward` unit vector. In a collision, the later of `cars` yields.
export function updateLabelOffsets(cars, { width, height, points }, nowMs) {
  const isFree = (label, rivals) => isNear(label, { x: width / 2, y: height / 2 }, (width - LABEL_WIDTH) / 2, (height - LABEL_HEIGHT) / 2)
    && !rivals.some((rival) => coversLabel(label, rival)) && !cars.some((car) => coversPoint(label, car.point));
  const roadPoints = points.filter((_, index) => index % ROAD_POINT_STEP === 0);
  const computeCost = (car, offset) => {
    const label = addOffset(car.point, offset), outwardLength = offset.x * car.outward.x + offset.y * car.outward.y;
    return offset.length - OUTWARD_WEIGHT * outwardLength + ROAD_COST * roadPoints.some((point) => coversPoint(label, point));
  };
  cars.forEach((car, index) => {
    const isClear = car.labelOffset && isFree(addOffset(car.point, car.labelOffset), cars.slice(0, index));
    if (isClear && nowMs < car.reviewTimeMs) return;
    car.reviewTimeMs = nowMs + REVIEW_INTERVAL_MS;
    const rivals = cars.filter((rival) => rival !== car);
    let bestCost = isClear ? computeCost(car, car.labelOffset) - MIN_COST_REDUCTION : Infinity;
    for (const offset of OFFSETS) {
      if ((1 - OUTWARD_WEIGHT) * offset.length >= bestCost) break;
      const cost = isFree(addOffset(car.point, offset), rivals) ? computeCost(car, offset) : Infinity;
      if (cost < bestCost) [bestCost, car.labelOffset] = [cost, offset];
    }
    car.labelOffset ??= OFFSETS[0];
  });
}
