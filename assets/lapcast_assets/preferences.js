// The choices that only the browser remembers: the tower's columns, and each tab's last view.

const DEFAULT_COLUMNS = "forecast";

function showColumns() {
  const columns = localStorage.lapcastColumns === "times" ? "times" : DEFAULT_COLUMNS;
  document.documentElement.dataset.towerColumns = columns;
  for (const button of document.querySelectorAll("[data-columns]")) button.setAttribute("aria-pressed", button.dataset.columns === columns);
}

// Stores the view on screen, and points each tab at its stored view if that is available.
function restoreViews() {
  const currentView = document.querySelector("[data-view]")?.dataset.view;
  for (const tab of document.querySelectorAll("[data-views]")) {
    const views = tab.dataset.views.split(" "), storageKey = `lapcastView${tab.textContent}`;
    if (views.includes(currentView)) localStorage[storageKey] = currentView;
    if (views.includes(localStorage[storageKey])) tab.dataset.action = JSON.stringify({ chart: localStorage[storageKey] });
  }
}

document.addEventListener("lapcast:screen", () => {
  showColumns();
  restoreViews();
});
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.columns) return;
  localStorage.lapcastColumns = target.dataset.columns;
  showColumns();
});
