// Runs a real-time replay's clock between screens. The time derives from an anchor, so a hidden tab cannot drift.

const REFRESH_INTERVAL_MS = 100;
const wasReloaded = document.wasDiscarded || performance.getEntriesByType("navigation")[0]?.type === "reload";
// A reload resumes the clock, but a link never plays.
let anchor = wasReloaded ? JSON.parse(sessionStorage.lapcastClock ?? "null") : null;
let refreshTimer;

// Returns the race time now, or undefined if no replay is playing in real time.
export function readRunningTime() {
  return anchor ? anchor.time + anchor.rate * (Date.now() - anchor.epochMs) / 1000 : undefined;
}

export function clearClock() {
  setAnchor(null);
}

function setAnchor(value) {
  anchor = value;
  sessionStorage.lapcastClock = JSON.stringify(anchor);
  clearInterval(refreshTimer);
  if (anchor) refreshTimer = setInterval(renderRaceTime, REFRESH_INTERVAL_MS);
  renderRaceTime();
}

function renderRaceTime() {
  const element = document.getElementById("race-time");
  if (!element || !anchor) return;
  const elapsedSeconds = Math.floor(readRunningTime() - element.dataset.start), seconds = Math.abs(elapsedSeconds);
  const padNumber = (value) => String(Math.floor(value)).padStart(2, "0");
  const text = `${elapsedSeconds < 0 ? "−" : ""}${Math.floor(seconds / 3600)}:${padNumber(seconds / 60 % 60)}:${padNumber(seconds % 60)}`;
  if (element.textContent !== text) element.textContent = text;
}

document.addEventListener("lapcast:screen", ({ detail: { clock, last_action: lastAction } }) => {
  if (lastAction === null) return renderRaceTime(); // a new viewer has not yet received the running time
  const isRunning = clock?.rate > 0 && document.getElementById("race-time");
  setAnchor(isRunning ? { ...clock, epochMs: Date.now() } : null);
});
