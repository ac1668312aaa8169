// Notifies the viewer of a followed driver's events and of turning points, as they reach the screen.
// The screen is already behind by the TV delay, so nothing is delayed here.

const TOAST_DURATION_MS = 10000;
const SEEK_TOLERANCE_SECONDS = 3; // of wall-clock time, by which a playing replay may deviate from its rate
const toast = Object.assign(document.createElement("button"), { className: "toast", title: "Dismiss", hidden: true });
const toastRegion = document.body.appendChild(document.createElement("div"));
toastRegion.setAttribute("role", "status");
toastRegion.append(toast);
// `knownKeys` has the keys of the items on screen since the last seek, pause or change of delay.
let previous, knownKeys = new Set(), toastTimer, hasUnreadToast = false;

const getFollowedDriver = () => localStorage.lapcastFollowing ?? "";

function handleScreen({ detail: { clock, data } }) {
  showFollowedDriver();
  const current = data.notifications && clock?.rate > 0 ? { ...data.notifications, clock, receivedMs: Date.now() } : null;
  if (current && previous && isContinuous(previous, current)) notifyNewItems(current);
  else knownKeys = new Set();
  for (const item of current?.items ?? []) for (const key of item.keys) knownKeys.add(key);
  previous = current;
  markTitle();
}

// Whether the race has only run on from one screen to the next. Live cannot seek without pausing.
function isContinuous(before, after) {
  if (before.race !== after.race || before.page !== after.page || before.delay !== after.delay) return false;
  const elapsedSeconds = (after.receivedMs - before.receivedMs) / 1000, rate = Math.max(before.clock.rate, after.clock.rate);
  const playedSeconds = (after.clock.time - before.clock.time) / rate;
  return after.page === "live" || (playedSeconds > -SEEK_TOLERANCE_SECONDS && playedSeconds < elapsedSeconds + SEEK_TOLERANCE_SECONDS);
}

// Sends one notification for all of a screen's new items.
function notifyNewItems({ page, race, title, items }) {
  const driver = getFollowedDriver(), storageKey = `lapcastNotified ${page} ${race}`;
  if (!driver) return;
  const notifiedKeys = JSON.parse(sessionStorage[storageKey] ?? "[]");
  const isNew = (item) => !item.keys.some((key) => knownKeys.has(key) || notifiedKeys.includes(key));
  const newItems = items.filter((item) => (item.drivers?.includes(driver) ?? true) && isNew(item));
  if (!newItems.length) return;
  sessionStorage[storageKey] = JSON.stringify([...notifiedKeys, ...newItems.flatMap((item) => item.keys)]);
  // A second tab's notification has the same tag, so it replaces the first silently.
  showNotification(title, newItems.map((item) => item.text).join("\n"), `${race} ${newItems[0].keys[0]}`);
}

function showNotification(title, body, tag) {
  if (describeObstacle()) return showToast(body);
  try {
    new Notification(title, { body, tag }).onclick = () => focus();
  } catch {
    showToast(body); // Chrome on Android allows notifications only from a service worker
  }
}

// Returns the reason that the browser will show no notification, or an empty string.
function describeObstacle() {
  if (!isSecureContext) return "Browsers allow no notifications over plain http";
  if (!window.Notification) return "This browser has no notifications";
  return Notification.permission === "granted" ? "" : "Notifications are not allowed for this site";
}

// In a hidden tab, the toast gathers its messages and stays until the viewer returns.
function showToast(text) {
  toast.textContent = hasUnreadToast ? `${toast.textContent}\n${text}` : text;
  toast.hidden = false;
  hasUnreadToast = document.hidden;
  clearTimeout(toastTimer);
  if (!hasUnreadToast) toastTimer = setTimeout(() => { toast.hidden = true; }, TOAST_DURATION_MS);
}

function markTitle() {
  document.title = (hasUnreadToast ? "● " : "") + document.title.replace(/^● /, "");
}

async function toggleFollowing(driver) {
  const isFollowing = driver !== getFollowedDriver();
  localStorage.lapcastFollowing = isFollowing ? driver : "";
  showFollowedDriver();
  if (!isFollowing) return showToast(`No longer following ${driver}.`);
  if (isSecureContext && window.Notification?.permission === "default") {
    showToast(`Allow notifications to hear of ${driver} while this page is hidden.`);
    await Notification.requestPermission();
  }
  const obstacle = describeObstacle();
  showToast(`Following ${driver}: their events and each turning point, in live and in a real-time replay.${obstacle && ` ${obstacle}, so they will show here.`}`);
}

// screen.js keeps a hidden page up to date while `data-following` is set.
function showFollowedDriver() {
  const driver = getFollowedDriver();
  if (driver) document.documentElement.dataset.following = driver;
  else delete document.documentElement.dataset.following;
  for (const button of document.querySelectorAll("[data-follow]")) button.setAttribute("aria-pressed", button.dataset.follow === driver);
  for (const row of document.querySelectorAll(".tower tbody tr")) row.toggleAttribute("data-followed", row.id === `car-${driver}`);
}

document.addEventListener("lapcast:screen", handleScreen);
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-follow]");
  if (button) toggleFollowing(button.dataset.follow);
  if (target === toast) toast.hidden = true;
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden || !hasUnreadToast) return;
  hasUnreadToast = false;
  showToast(toast.textContent);
  markTitle();
});
addEventListener("storage", showFollowedDriver);
