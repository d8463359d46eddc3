// Shows the cameras and the recent events.
import { $, alertText, eventRow, words } from "./parts.js";
import { Tile } from "./tile.js";

const DRAW_MS = 200;
const FILE_ENDED = "the file ended";
const tiles = new Map();
let shownHistory;

function historyRow({ event, verdict, camera, track, reason, time }) {
  if (reason === FILE_ENDED) return eventRow("finished", camera, [], time);
  const cause = event === "alert" ? alertText(reason) : reason && words(reason);
  return eventRow(verdict ?? event, camera, [track && `#${track}`, cause], time);
}

function summary(cameras) {
  const count = (state) => cameras.filter((camera) => camera.state === state).length;
  const others = ["stalled", "offline", "connecting", "finished"].filter(count).map((state) => `${count(state)} ${state}`);
  return [`${count("online")} of ${cameras.length} online`, ...others].join(" · ");
}

export function showCameras({ cameras, history }, askedAt) {
  const names = new Set(cameras.map((camera) => camera.name));
  for (const [name, tile] of tiles) {
    if (names.has(name)) continue;
    tile.remove();
    tiles.delete(name);
  }
  for (const camera of cameras) {
    if (!tiles.has(camera.name)) tiles.set(camera.name, new Tile(camera.name));
    tiles.get(camera.name).update(camera, askedAt);
  }
  $("#online").textContent = cameras.length ? summary(cameras) : "";
  $("#no-cameras").hidden = cameras.length > 0;
  if (shownHistory !== JSON.stringify(history)) $("#events").replaceChildren(...history.map(historyRow));
  shownHistory = JSON.stringify(history);
}

export function loseCameras() {
  for (const tile of tiles.values()) tile.lose();
  $("#online").textContent = "";
}

const draw = () => tiles.forEach((tile) => tile.draw());
setInterval(draw, DRAW_MS);
document.addEventListener("visibilitychange", draw); // A hidden tab's timers hardly run.
