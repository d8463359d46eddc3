// Switches between the views, and keeps them up to date.
import { ask, isSigningIn, pause } from "./api.js";
import { loseCameras, showCameras } from "./cameras.js";
import { $ } from "./parts.js";
import { showReview } from "./review.js";

const STATUS_MS = 1000;
let wake = () => {};

function route() {
  const view = location.hash === "#review" ? "#review" : "#cameras";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === view ? "page" : null;
    $(`${link.hash}-view`).hidden = link.hash !== view;
  }
  wake();
}

function warn(text) {
  if ($("#banner").textContent !== text) Object.assign($("#banner"), { textContent: text, hidden: !text });
}

async function refresh() {
  const status = await (await ask("status", { patience: 3000 })).json();
  const { name, backend, precision, loaded_at, fault } = status.model;
  const since = new Date(1000 * loaded_at).toLocaleTimeString();
  $("#model").textContent = `Model ${name} · ${backend} ${precision} · loaded ${since}`;
  showCameras(status);
  await showReview(status);
  if (fault) warn(`The new model was not taken up. ${fault}`);
  else if (status.review_fault) warn(status.review_fault);
  else warn(status.review?.is_full ? "The review store is full of labelled entries, so new ones are not kept." : "");
}

addEventListener("hashchange", route);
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
