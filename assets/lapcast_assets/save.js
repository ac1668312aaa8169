// Exports a card's chart as an image, titled with the chart's name and the race.

const WIDTH_PIXELS = 1200;
const HEIGHT_PIXELS = 675;
const MIN_HTML_WIDTH_PIXELS = 560;
const PADDING_PIXELS = 12;
const PIXEL_RATIO = 2;
const MAX_TITLE_LENGTH = 40; // in a file name

const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

export async function saveChart(card, format) {
  const chart = card.querySelector("[data-chart]");
  const getText = (selector) => document.querySelector(selector)?.textContent.trim();
  const context = [getText(".toolbar h1"), getText(".toolbar .event small")?.split("·")[0].trim(), getText("#lap") && `lap ${getText("#lap")}`];
  const subtitle = [...context, "Lapcast"].filter(Boolean).join(" · ");
  const href = await (chart.matches(".plot") ? exportPlot : exportHtml)(chart, chart.dataset.chart, subtitle, format);
  createElement("a", { href, download: `${buildFileName(chart.dataset.chart, subtitle)}.${format}` }).click();
}

// Drops accents, so that São Paulo becomes sao-paulo, and shortens `title` to whole words.
function buildFileName(title, subtitle) {
  const shortTitle = title.length > MAX_TITLE_LENGTH ? title.slice(0, MAX_TITLE_LENGTH + 1).replace(/\S*$/, "") : title;
  return `${shortTitle} ${subtitle}`.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-");
}

function exportPlot(plot, title, subtitle, format) {
  const getColour = (name) => getComputedStyle(plot).getPropertyValue(name);
  const escapeText = (text) => text.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
  const layout = {
    ...plot.layout, paper_bgcolor: getColour("--card"), margin: { ...plot.layout.margin, t: 110, l: 64, b: 52, r: 56 },
    title: { text: `<b>${escapeText(title)}</b>`, subtitle: { text: escapeText(subtitle) }, x: 0.02, y: 0.95, font: { size: 22, color: getColour("--text") } },
  };
  return Plotly.toImage({ data: plot.data, layout }, { format, width: WIDTH_PIXELS, height: HEIGHT_PIXELS, scale: format === "png" ? PIXEL_RATIO : 1 });
}

// Rasterizes an HTML chart through an SVG foreignObject that holds a clone of it and the stylesheets.
async function exportHtml(chart, title, subtitle) {
  const clone = chart.cloneNode(true), width = Math.max(chart.clientWidth, MIN_HTML_WIDTH_PIXELS) + 2 * PADDING_PIXELS;
  for (const menu of clone.querySelectorAll("select")) menu.replaceWith(menu.querySelector("[selected]")?.textContent ?? "");
  clone.style.cssText += `;flex:none;overflow:visible;height:${chart.scrollHeight}px`;
  const container = createElement("div", { className: "lapcast" });
  container.style.cssText = `width:${width}px;min-height:0;padding:${PADDING_PIXELS}px;background:var(--card);font-family:sans-serif`;
  container.append(
    createElement("style", { textContent: `* { box-sizing: border-box; } ${await fetchStylesheets()}` }),
    createElement("b", { textContent: title, style: "font-size:16px" }),
    createElement("small", { textContent: subtitle, style: "margin:2px 0 10px" }),
    clone,
  );
  const { height, markup } = await layOutInIsolation(container, clone, width);
  const { theme } = document.documentElement.dataset;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" data-theme="${theme}" width="${width}" height="${height}"><foreignObject width="100%" height="100%">${markup}</foreignObject></svg>`;
  const image = createElement("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const canvas = createElement("canvas", { width: PIXEL_RATIO * width, height: PIXEL_RATIO * height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

async function fetchStylesheets() {
  const urls = new Set([...document.querySelectorAll("link[rel=stylesheet][href*='/art/']")].map((link) => link.href));
  return (await Promise.all([...urls].map(async (url) => (await fetch(url)).text()))).join("\n");
}

// An SVG image has its own viewport and none of the page's fonts, so its rows differ in height from the page's.
// A frame of the same width has the same layout as the image, and can be measured.
async function layOutInIsolation(container, chart, width) {
  const frame = createElement("iframe", { srcdoc: "<!doctype html>", style: `position:fixed;visibility:hidden;border:0;width:${width}px;height:100vh` });
  await new Promise((resolve) => document.body.append(Object.assign(frame, { onload: resolve })));
  frame.contentDocument.body.append(container);
  chart.style.height = `${chart.scrollHeight}px`;
  const result = { height: container.offsetHeight, markup: new XMLSerializer().serializeToString(container) };
  frame.remove();
  return result;
}
