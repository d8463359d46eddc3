// Switches between the views, and keeps them up to date.
import { ask, isSigningIn, pause } from "./api.js";
import { loseCameras, showCameras } from "./cameras.js";
import { $, modelName } from "./parts.js";
import { showReview } from "./review.js";
import { leaveTrial, setUpTrial } from "./trial.js";
import { showUpdates } from "./updates.js";

const STATUS_MS = 1000;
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

async function refresh() {
  const status = await (await ask("status", { timeoutMs: 3000 })).json();
  const { backend, precision, strictness, loaded_at } = status.model;
  const since = new Date(1000 * loaded_at).toLocaleTimeString([], { timeStyle: "short" });
  $("#model").textContent = `Model ${modelName(status.model)} · ${backend} ${precision} · ${strictness} · loaded ${since}${exceptions(status)}`;
  if (!home) {
    home = status.cameras.length ? "#cameras" : "#try";
    $("nav").prepend($(`nav a[href="${home}"]`));
    route();
  }
  setUpTrial(status);
  showCameras(status);
  showUpdates(status);
  await showReview(status);
  const fault = [status, ...status.cameras].find(({ model }) => model.fault)?.model.fault;
  if (fault) warn(`The new model was not taken up. ${fault}`);
  else if (status.review_fault) warn(status.review_fault);
  else warn(status.review?.is_full ? "The review store is full of labelled entries, so new ones are not kept." : "");
}

addEventListener("hashchange", route);
addEventListener("changed", () => wake());
$("#sign-in").addEventListener("close", () => wake());
route();
for (;;) {
  if (!isSigningIn()) {
    await refresh().catch((error) => {
      loseCameras();
      warn(isSigningIn() ? "" : `The server does not answer, so nothing here is current. Trying again… (${error.message})`);
    });
  }
  await Promise.race([pause(STATUS_MS), new Promise((resolve) => (wake = resolve))]);
}
