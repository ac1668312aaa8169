// A Streamlit component that is mounted before the first screen. While the server is starting, it loads what that screen needs.

export default function ({ data: { isStarting }, parentElement }) {
  const container = parentElement.closest(".st-key-startup");
  const hide = () => { container.style.display = "none"; };
  if (!isStarting) return hide();
  document.addEventListener("lapcast:screen", hide, { once: true });
  parentElement.append(Object.assign(document.createElement("p"), { textContent: "Starting Lapcast…", style: "text-align:center" }));
  import(`${location.origin}/art/screen.js`);
  import(`${location.origin}/plotly/plotly.min.js`);
}
