// Switches between the views, and keeps them up to date.
import { ask, isSigningIn, pause } from "./api.js";
import { loseCameras, showCameras } from "./cameras.js";
import { showIncidents } from "./incidents.js";
import { $, dated, modelName } from "./parts.js";
import { showReview } from "./review.js";
import { leaveTrial, setUpTrial } from "./trial.js";
import { showUpdates } from "./updates.js";

const STATUS_MS = 1000;
const LOST_MS = 4000; // After this long the page warns, but it still takes the answer if one comes.
let wake = () => {};
let home; // The first view. It is unknown until the server has said whether it has cameras.

function route() {
  const links = [...document.querySelectorAll("nav a")];
  const view = links.some((link) => link.hash === location.hash) ? location.hash : home;
  if (view !== "#try") leaveTrial();
  for (const link of links) {
    link.ariaCurrent = link.hash === view ? "page" : null;
    $(`${link.hash}-view`).hidden = link.hash !== view;
  }
  wake();
}

function warn(text) {
  if ($("#banner").textContent !== text) Object.assign($("#banner"), { textContent: text, hidden: !text });
}

// Names the cameras that run something other than the site's model.
function exceptions({ model, cameras }) {
  const group = (title, isIn) => {
    const names = cameras.filter(isIn).map(({ name }) => name);
    return names.length ? ` · ${title} ${names.length > 2 ? `${names.length} cameras` : names.join(" and ")}` : "";
  };
  const hasOwn = ({ model: own }) => !own.is_updated && own.file !== model.file;
  const isOutdated = ({ update }) => update?.is_outdated;
  return group("updated for", (camera) => camera.model.is_updated) + group("another model on", hasOwn) + group("update set aside for", isOutdated);
}

function lose(cause) {
  loseCameras();
  warn(isSigningIn() ? "" : `The server does not answer, so nothing here is current. Trying again…${cause ? ` (${cause})` : ""}`);
}

async function fetchStatus() {
  const timer = setTimeout(lose, LOST_MS);
  try {
    return await (await ask("status")).json();
  } finally {
    clearTimeout(timer);
  }
}

function faults({ model, cameras, review, review_fault, incidents_fault }) {
  const fault = [{ model }, ...cameras].find((each) => each.model.fault)?.model.fault;
  return [
    fault && `The new model was not taken up. ${fault}`,
    review_fault,
    review?.is_full && "The review store is full of labelled entries, so new ones are not kept.",
    incidents_fault && `Attacks and outages will be lost at a restart. ${incidents_fault}`,
  ];
}

async function refresh() {
  const askedAt = performance.now();
  const status = await fetchStatus();
  const { backend, precision, strictness, loaded_at } = status.model;
  $("#model").textContent = `Model ${modelName(status.model)} · ${backend} ${precision} · ${strictness} · loaded ${dated(loaded_at)}${exceptions(status)}`;
  if (!home) {
    home = status.cameras.length ? "#cameras" : "#try";
    $("nav").prepend($(`nav a[href="${home}"]`));
    route();
  }
  setUpTrial(status);
  showCameras(status, askedAt);
  showIncidents();
  showUpdates(status);
  await showReview(status);
  warn(faults(status).filter(Boolean).join(" "));
}

addEventListener("hashchange", route);
addEventListener("changed", () => wake());
$("#sign-in").addEventListener("close", () => wake());
route();
for (;;) {
  const next = pause(STATUS_MS);
  if (!isSigningIn()) await refresh().catch((error) => lose(error.message));
  await Promise.race([next, new Promise((resolve) => (wake = resolve))]);
}
