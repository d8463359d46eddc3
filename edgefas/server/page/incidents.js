// Shows the attacks and outages. An attack has a picture only while the review queue holds it.
import { ask } from "./api.js";
import { $, alertText, eventRow, make, showPicture, span } from "./parts.js";

const PAGE = 30;
const list = $("#incidents");
let count = PAGE;
let rows = new Map(); // A row is kept for as long as its incident is the same, and so is its picture.
let request;

function incidentRow({ kind, camera, time, until, reason, track, count: times, picture }) {
  if (kind === "alert") return eventRow("alert", camera, [alertText(reason), times > 1 && `${times} times`], time);
  if (kind === "outage") {
    const length = until === null ? "still offline" : `back after ${span(1000 * (until - time))}`;
    return eventRow(until === null ? "offline" : "past", camera, [length, reason], time, "Outage");
  }
  const row = eventRow("spoof", camera, [times > 1 ? `#${track} and ${times - 1} more within a minute` : `#${track}`], time);
  return Object.assign(row, { missingPicture: picture });
}

async function addPicture(row) {
  const number = row.missingPicture;
  row.missingPicture = null;
  try {
    const frame = make("span", "face", Object.assign(make("img", ""), { alt: "The face that was called a spoof" }));
    await showPicture(frame, await (await ask(`reviews/pictures/${number}`)).blob());
    row.append(frame);
  } catch {
    row.missingPicture = number; // The next poll tries again.
  }
}

async function refresh(signal) {
  const kind = $("#incident-kind").value;
  const incidents = await (await ask(`incidents?count=${count + 1}${kind && `&kind=${kind}`}`, { signal })).json();
  signal.throwIfAborted();
  const entry = (incident, key = JSON.stringify(incident)) => [key, rows.get(key) ?? incidentRow(incident)];
  rows = new Map(incidents.slice(0, count).map((incident) => entry(incident)));
  const wanted = [...rows.values()];
  if (wanted.length !== list.children.length || wanted.some((row, index) => row !== list.children[index])) list.replaceChildren(...wanted);
  list.dataset.empty = "None so far.";
  $("#older-incidents").hidden = incidents.length <= count;
  // One picture at a time leaves a slow link to the cameras.
  const next = wanted.find((row) => row.missingPicture);
  if (next && !$("#cameras-view").hidden) await addPicture(next);
}

// Fetches the list, unless that is under way. It does not hold up the cameras' status.
export function showIncidents() {
  if (request) return;
  const own = (request = new AbortController());
  refresh(own.signal)
    .then(() => false, () => !own.signal.aborted)
    .then((hasFailed) => {
      if (request !== own) return;
      request = undefined;
      $("#incidents-fault").hidden = !hasFailed;
    });
}

function startOver(newCount) {
  request?.abort();
  [request, count] = [undefined, newCount];
  showIncidents();
}

$("#older-incidents").onclick = () => startOver(count + 2 * PAGE);
$("#incident-kind").onchange = () => {
  list.replaceChildren();
  list.dataset.empty = "Loading…";
  startOver(PAGE);
};
$("#to-incidents").onclick = () => $("#incidents-title").focus();
