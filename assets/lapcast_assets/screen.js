// Renders the HTML and figures that Python sends by patching the DOM, and sends the viewer's actions back.

const RETRY_INTERVAL_MS = 3000;
const DOUBLE_CLICK_MS = 300;
const CHART_DELAY_MS = 1000;
const ROW_ANIMATION = { duration: 220, easing: "ease-out" };
const LOOPBACK_HOSTS = ["127.0.0.1", "localhost"];
const ACCESS_REFUSED_MESSAGE = "Lapcast has restarted with a new secret. Scan its QR code again, or open the address that it printed.";
const root = document.createElement("div");
const loadResource = (tag, attributes) => new Promise((resolve) =>
  document.head.append(Object.assign(document.createElement(tag), attributes, { onload: resolve })));
const importModule = (path) => import(location.origin + path);
const waitForPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
// Each module listens for the `lapcast:screen` event.
const resourcesLoaded = Promise.all([
  importModule("/art/race_clock.js").then((module) => { raceClock = module; }),
  importModule("/art/end_labels.js").then((module) => { endLabels = module; }),
  ...["theme", "toolbar", "track_map"].map((name) => loadResource("link", { rel: "stylesheet", href: `/art/${name}.css` })),
  ...["track_map", "preferences", "notifications"].map((name) => importModule(`/art/${name}.js`)),
]);
// A hidden page needs live screens only while notifications.js follows a driver.
const isIdle = () => document.hidden && !document.documentElement.dataset.following;
let raceClock, endLabels, isHistoryNavigation;
let plotlyLoaded, screen, triggerRerun, timer, socket, liveUpdate, awaitingScreen, clickTimer, usingKeyboard, tickTime = 0, actionCount = 0, pendingActions = [];

export default async function ({ data, parentElement, setTriggerValue }) {
  triggerRerun = setTriggerValue;
  await resourcesLoaded;
  if (root.parentNode !== parentElement) parentElement.append(root);
  if (!socket) connectSocket();
  await renderScreen(data);
}

// Screens arrive from both Streamlit and the WebSocket, so they can be out of order.
async function renderScreen(data) {
  const previousDelay = screen?.remember, next = JSON.parse(new TextDecoder().decode(data));
  if (next.viewer === screen?.viewer && next.number <= screen.number) return;
  const isFeedUpdate = screen && next.version !== screen.version && !pendingActions.length;
  screen = next;
  pendingActions = pendingActions.filter((action) => action.number > screen.last_action);
  if (screen.last_action === null && !pendingActions.length) sendActions({ do: "tick" });
  else if (pendingActions.length) sendActions();
  if (screen.remember !== null && screen.remember !== previousDelay) localStorage.lapcastDelay = sessionStorage.lapcastDelay = screen.remember;
  scheduleTimer();
  if (!pendingActions.length) updateUrl();
  renderHtml();
  document.title = screen.title;
  document.dispatchEvent(new CustomEvent("lapcast:screen", { detail: screen }));
  if (root.querySelector(".on-replay") && !pendingActions.length) sessionStorage.lapcastReplay = location.search;
  handleLiveUpdate();
  await renderFigures(isFeedUpdate);
}

// Each action carries the URL and the stored state, because it may be the first that a restarted server receives.
function sendActions(action) {
  const address = Object.fromEntries(new URLSearchParams(location.search));
  const remembered = sessionStorage.lapcastDelay ?? localStorage.lapcastDelay;
  if (action) pendingActions.push({ ...action, number: ++actionCount, address, remembered, replayed: sessionStorage.lapcastReplay });
  const actions = pendingActions.map((each) => ({ ...each, running_time: raceClock.readRunningTime() }));
  if (socket.readyState === WebSocket.CLOSED) triggerRerun("actions", actions);
  else if (socket.readyState === WebSocket.OPEN && !awaitingScreen) {
    awaitingScreen = true;
    socket.send(JSON.stringify({ viewer: screen.viewer, actions }));
  }
  scheduleTimer();
}

function connectSocket() {
  awaitingScreen = liveUpdate = null;
  socket = Object.assign(new WebSocket(`ws://${location.host}/pulse`), {
    binaryType: "arraybuffer",
    onopen: () => { accessRefusedAlert.remove(); sendActions(); },
    onmessage: ({ data }) => {
      if (data instanceof ArrayBuffer) return awaitingScreen = false, renderScreen(data);
      liveUpdate = JSON.parse(data);
      handleLiveUpdate();
    },
    onclose: () => {
      sendActions(pendingActions.length ? undefined : {});
      checkAccess();
      setTimeout(connectSocket, RETRY_INTERVAL_MS);
    },
  });
}

// A socket hides its HTTP status, so a request finds out whether a restarted server refuses this browser's secret.
async function checkAccess() {
  const response = await fetch("/art/logo.svg", { method: "HEAD", cache: "no-store" }).catch(() => null);
  const isRefused = response?.status === 403;
  document.documentElement.dataset.connection = isRefused ? "refused" : LOOPBACK_HOSTS.includes(location.hostname) ? "local" : "shared";
  if (isRefused && !accessRefusedAlert.isConnected) document.body.append(accessRefusedAlert);
}
const accessRefusedAlert = Object.assign(document.createElement("p"), { className: "access-refused", role: "alert", textContent: ACCESS_REFUSED_MESSAGE });

function scheduleTimer() {
  clearTimeout(timer);
  if (pendingActions.length) timer = setTimeout(sendActions, RETRY_INTERVAL_MS);
  // In real time, `redraw_after` is the time left until the next forecast is due.
  else if (screen.redraw_after !== null && screen.clock?.rate) timer = setTimeout(sendActions, 1000 * screen.redraw_after, { do: "tick" });
  else if (screen.redraw_after !== null) {
    // Measured from the last tick, so that render time does not slow the playback.
    const now = performance.now(), periodMs = 1000 * screen.redraw_after;
    const nextTime = now - tickTime > 2 * periodMs ? now + periodMs : tickTime + periodMs;
    timer = setTimeout(() => { tickTime = Math.max(nextTime, now); sendActions({ do: "tick" }); }, nextTime - now);
  }
}

// A visible live page requests a new screen when the version of its view changes.
function handleLiveUpdate() {
  if (!liveUpdate || isIdle() || !root.querySelector(".on-live")) return;
  // `requested` limits each update to one request, since an update can be older than the screen.
  const isNewVersion = liveUpdate.version !== screen.version;
  if (!isNewVersion) for (const clock of root.querySelectorAll(".clock")) clock.textContent = liveUpdate.clock;
  if (!isNewVersion || liveUpdate.requested || awaitingScreen) return;
  liveUpdate.requested = true;
  sendActions();
}
document.addEventListener("visibilitychange", () => {
  handleLiveUpdate();
  // A hidden tab's timers are throttled, so its screen may be a minute old.
  if (!document.hidden && screen && raceClock.readRunningTime() !== undefined) sendActions({ do: "tick" });
});

// The only writer of browser history. The answer to Back or Forward never adds an entry.
function updateUrl() {
  const canPush = screen.last_action > 1 && !isHistoryNavigation;
  isHistoryNavigation = false;
  const [current, target] = [location, new URL(screen.address, location)].map((url) => new URLSearchParams(url.search));
  if (`${current}` === `${target}`) return;
  const isNavigation = canPush && ["page", "race"].some((name) => current.get(name) !== target.get(name));
  history[isNavigation ? "pushState" : "replaceState"](null, "", screen.address);
  if (!isNavigation) return;
  root.classList.remove("overlay-open");
  requestAnimationFrame(() => root.scrollIntoView());
}

function renderHtml() {
  const template = Object.assign(document.createElement("template"), { innerHTML: screen.html });
  const getRows = () => [...root.querySelectorAll(".animated-rows > [id]")];
  const previousRows = getRows();
  patchChildren(root, template.content);
  // Reset each number input to the server's value, even if the typed value was rejected.
  if (!pendingActions.length) for (const input of root.querySelectorAll("[type=number]:not(:focus)")) input.value = input.defaultValue;
  if (matchMedia("(prefers-reduced-motion)").matches) return;
  getRows().forEach((row, index) => {
    const previousIndex = previousRows.indexOf(row);
    if (previousIndex >= 0 && previousIndex !== index) row.animate({ translate: [`0 ${100 * (previousIndex - index)}%`, "0 0"] }, ROW_ANIMATION);
  });
}

// Patches `parent`'s children to match `source`'s. Reusing nodes preserves focus, scroll position and open details.
function patchChildren(parent, source) {
  const getKey = (node) => node.id ? `#${node.id}` : node.nodeName;
  const unmatched = new Map(); // by key, in document order
  for (const child of parent.childNodes) unmatched.get(getKey(child))?.push(child) ?? unmatched.set(getKey(child), [child]);
  const pairs = [...source.childNodes].map((next) => [unmatched.get(getKey(next))?.shift(), next]);
  for (const nodes of unmatched.values()) nodes.forEach(removeNode);
  let cursor = parent.firstChild;
  for (const [existing, next] of pairs) {
    // Moving a node takes its focus, so the siblings of a focused node move instead.
    if (existing === cursor || existing?.contains(document.activeElement)) cursor = existing.nextSibling;
    else parent.insertBefore(existing ?? next, cursor);
    if (existing && !existing.isEqualNode(next)) patchNode(existing, next);
  }
}

function removeNode(node) {
  for (const plot of node.querySelectorAll?.(".js-plotly-plot") ?? []) { resizeObserver.unobserve(plot); Plotly.purge(plot); }
  node.remove();
}

function patchNode(node, source) {
  if (!node.matches) return void (node.nodeValue = source.nodeValue);
  if (node.matches(".plot, [data-preserve], select:focus, [type=number]:focus, [type=search]:focus")) return;
  for (const name of node.getAttributeNames()) if (name !== "open" && !source.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of source.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const value = source.value;
  patchChildren(node, source);
  if (node.matches("select, input:not(:active)")) node.value = value;
}

const resizeObserver = new ResizeObserver((changes) => changes.forEach(({ target }) => Plotly.Plots.resize(target)));

async function renderFigures(isFeedUpdate) {
  if (!Object.keys(screen.figures).length) return;
  // Loading Plotly blocks the main thread for most of a second, so the tower is painted first.
  if (!window.Plotly) await (plotlyLoaded ??= waitForPaint().then(() => importModule("/plotly/plotly.min.js")));
  // After a feed update, the chart is delayed so that the tower is painted first.
  if (isFeedUpdate && root.querySelector(".js-plotly-plot")) await new Promise((resolve) => setTimeout(resolve, CHART_DELAY_MS));
  for (const [id, figure] of Object.entries(screen.figures)) {
    const plot = document.getElementById(id), serialized = JSON.stringify(figure), previousFigure = plot.serializedFigure;
    if (serialized === previousFigure) continue;
    plot.serializedFigure = serialized;
    const { data, layout } = JSON.parse(serialized);
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a touch drag scrolls the page
    Plotly.react(plot, data, layout, { displayModeBar: false, showTips: false, doubleClick: "reset" });
    if (previousFigure) continue;
    resizeObserver.observe(plot);
    endLabels.separateEndLabels(plot);
    plot.on("plotly_afterplot", () => endLabels.separateEndLabels(plot));
    // A click is deferred, and cancelled if it is part of the double click that resets the zoom.
    plot.on("plotly_click", ({ points: [{ data, x }], event }) => {
      clearTimeout(clickTimer);
      if (data.meta && event.detail < 2) clickTimer = setTimeout(sendActions, DOUBLE_CLICK_MS, { ...data.meta, value: x });
    });
    plot.on("plotly_doubleclick", () => clearTimeout(clickTimer));
  }
}

root.addEventListener("click", (event) => {
  const control = event.target.closest("[data-action], .theme"), { format } = event.target.dataset;
  if (format) importModule("/art/save.js").then(({ saveChart }) => saveChart(event.target.closest(".card"), format));
  if (event.detail && !event.target.matches("select, option, input")) document.activeElement.blur();
  // On a narrow screen, the driver card opens as an overlay.
  if (event.target.closest(".tower tbody tr, .turning-point")) root.classList.add("overlay-open");
  if (event.target.closest(".close, .ticker, .chart")) root.classList.remove("overlay-open");
  if (event.target.closest(".ticker")) root.querySelector(".chart").scrollIntoView({ block: "nearest" });
  if (control?.dataset.action) sendActions(JSON.parse(control.dataset.action));
  else if (control) setTheme(localStorage.lapcastTheme = document.documentElement.dataset.theme === "dark" ? "light" : "dark");
});
for (const eventType of ["input", "change"]) root.addEventListener(eventType, ({ target }) => {
  if (target.matches("[type=range], [type=search]") !== (eventType === "input")) return;
  sendActions({ ...JSON.parse(target.dataset.with ?? "{}"), [target.name]: target.value });
  if (eventType === "change" && !(usingKeyboard && target.matches("select"))) target.blur();
});
addEventListener("pointerdown", () => { usingKeyboard = false; });
addEventListener("keydown", (event) => {
  usingKeyboard = true;
  if (["Enter", " "].includes(event.key) && event.target.matches("tr[tabindex]")) return event.preventDefault(), event.target.click();
  const handlesKey = event.target.matches("select, [type=number], [type=search]") || (event.key === " " && event.target.matches("button, summary"));
  if (handlesKey || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = root.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (control) { event.preventDefault(); control.click(); }
});
// Capturing keeps the event from Streamlit, whose rerun would write its own outdated query to the history.
addEventListener("popstate", (event) => {
  event.stopImmediatePropagation();
  if (!screen) return location.reload(); // the first screen, which is still loading, is for the previous address
  isHistoryNavigation = true;
  raceClock.clearClock();
  sendActions({ do: "open" });
}, { capture: true });

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
}
setTheme(localStorage.lapcastTheme ?? (matchMedia("(prefers-color-scheme: light)").matches ? "light" : "dark"));
