// Builds the elements that several views use. Text is always inserted as text, never as markup.
const SIGNS = { live: "✓", spoof: "✕", uncertain: "?", alert: "!", online: "●", offline: "○" };

export const $ = (selector, within = document) => within.querySelector(selector);
export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);
export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => `${Math.round(100 * share)}%`;
// A calibrated bundle keeps its model's name, so the file tells them apart.
export const modelName = ({ name, file, is_updated }) => `${name}${file ? ` (${file})` : ""}${is_updated ? ", updated" : ""}`;

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// Makes a badge with a sign and a word, so that it can be read without seeing colour.
export function badge(kind, text = capital(kind)) {
  const sign = make("b", "", SIGNS[kind]);
  sign.ariaHidden = true;
  return make("span", `badge ${kind}`, sign, text);
}

export function place(element, [x, y, w, h], [width, height]) {
  const shares = { left: x / width, top: y / height, width: w / width, height: h / height };
  for (const [side, share] of Object.entries(shares)) element.style[side] = `${100 * share}%`;
  return element;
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
