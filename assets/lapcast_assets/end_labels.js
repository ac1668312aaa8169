// Keeps the labels at the ends of a chart's lines apart. Python spaces them in data units, and cannot know the chart's height in pixels.

const SPACING_PIXELS = 11;

// Call after each draw.
export function separateEndLabels(plot) {
  const labels = [...plot.querySelectorAll(".traceendlabels .textpoint text")];
  if (!labels.length) return;
  const height = plot.querySelector(".nsewdrag").height.baseVal.value;
  const getY = (label) => Number(label.getAttribute("y"));
  const inRange = labels.filter((label) => getY(label) >= 0 && getY(label) <= height).sort((a, b) => getY(b) - getY(a));
  // If they cannot all fit, the lowest are hidden, except a selected driver's.
  const excessCount = Math.max(inRange.length - Math.floor(height / SPACING_PIXELS), 0);
  const hidden = inRange.filter((label) => label.style.fontWeight !== "900").slice(0, excessCount);
  const shown = inRange.filter((label) => !hidden.includes(label));
  for (const label of labels) label.style.visibility = shown.includes(label) ? "" : "hidden";
  let maxY = height;
  shown.forEach((label, index) => {
    const minY = SPACING_PIXELS * (shown.length - 1 - index); // leaves room for the labels above
    const y = Math.max(Math.min(getY(label), maxY), minY);
    label.style.translate = `0 ${y - getY(label)}px`;
    maxY = y - SPACING_PIXELS;
  });
}
