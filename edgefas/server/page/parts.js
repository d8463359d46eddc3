// Builds the elements that several views use. Text is always inserted as text, never as markup.
const SIGNS = { live: "✓", spoof: "✕", uncertain: "?", alert: "!", online: "●", stalled: "!", offline: "○", finished: "■", connecting: "…", unknown: "?" };
const UNITS = [[86400, "days"], [3600, "h"], [60, "min"]];

export const $ = (selector, within = document) => within.querySelector(selector);
export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => `${Math.round(100 * share)}%`;
// A calibrated bundle keeps its model's name, so the file tells them apart.
export const modelName = ({ name, file, is_updated }) => `${name}${file ? ` (${file})` : ""}${is_updated ? ", updated" : ""}`;

export const alertText = (reason) => (reason === "unfamiliar" ? "unfamiliar faces" : reason);
// Every time on the page has its date, since a list may be days old.
export const dated = (unixTime) => new Date(1000 * unixTime).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function span(milliseconds) {
  const seconds = Math.max(milliseconds / 1000, 1);
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// Makes a badge with a sign and a word, so that it can be read without seeing colour.
export function badge(kind, text = capital(kind)) {
  const sign = SIGNS[kind] ? Object.assign(make("b", "", SIGNS[kind]), { ariaHidden: true }) : "";
  return make("span", `badge ${kind}`, sign, text);
}

// Makes a line for a list of events. Details that are empty are left out.
export function eventRow(kind, camera, details, time, title) {
  const detail = make("small", "", details.filter(Boolean).join(" · "));
  return make("li", "", badge(kind, title), make("span", "what", make("b", "", camera), " ", detail, make("time", "", dated(time))));
}

export function place(element, [x, y, w, h], [width, height]) {
  const shares = { left: x / width, top: y / height, width: w / width, height: h / height };
  for (const [side, share] of Object.entries(shares)) {
    element.style[side] = `${100 * share}%`;
    element.style.setProperty(`--${side}`, share); // The style sheet keeps a label in the frame with these.
  }
  return element;
}

// Makes the labelled box of a face or a track, for a frame of the given size.
export function faceBox({ verdict, box, track }, size) {
  const label = badge(verdict, `${track ? `#${track} ` : ""}${capital(verdict)}`);
  return place(make("div", `box ${verdict}`, label), box, size);
}

// Shows a picture in an element, gives the element its shape, and returns the picture's size.
export async function showPicture(scene, blob) {
  const image = $("img", scene);
  image.src = URL.createObjectURL(blob);
  await image.decode().finally(URL.revokeObjectURL.bind(URL, image.src));
  scene.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  scene.hidden = false;
  return [image.naturalWidth, image.naturalHeight];
}
