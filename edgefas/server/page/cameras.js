// Shows each camera's picture, tracks and health, and the recent events.
import { ask, pause } from "./api.js";
import { $, badge, capital, fromTemplate, make, modelName, percent, place, showPicture, words } from "./parts.js";

const FRAME_MS = 80;
const FRESH_MS = 1000; // A picture that is older than this must not go on saying "live".
const tiles = new Map();
const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.isOnScreen = isIntersecting;
});

class Tile {
  constructor(name) {
    this.name = name;
    this.card = fromTemplate("#camera");
    $("h3", this.card).textContent = name;
    $("img", this.card).alt = `The view from ${name}`;
    $("#camera-list").append(this.card);
    onScreen.observe(this.card);
    this.follow();
  }

  blank() {
    $(".scene", this.card).hidden = true;
    $(".people", this.card).replaceChildren();
  }

  async follow() {
    while (this.card.isConnected) {
      const next = pause(FRAME_MS);
      if (this.online && this.card.isOnScreen && !document.hidden) {
        await this.refresh().catch(() => this.blank());
      } else {
        this.blank();
      }
      await next;
    }
  }

  async refresh() {
    const response = await ask(`picture?camera=${encodeURIComponent(this.name)}`, { timeoutMs: FRESH_MS });
    const { size, tracks } = JSON.parse(response.headers.get("X-Scene"));
    await showPicture($(".scene", this.card), await response.blob());
    const box = ({ verdict, box }) => place(make("div", `box ${verdict}`, badge(verdict)), box, size);
    const person = ({ track, verdict, reason }) => badge(verdict, `#${track} ${words(reason ?? verdict)}`);
    $(".boxes", this.card).replaceChildren(...tracks.map(box));
    $(".people", this.card).replaceChildren(...(tracks.length ? tracks.map(person) : ["Nobody in view"]));
  }

  update(camera) {
    const set = (part, text) => ($(part, this.card).textContent = text);
    const now = performance.now();
    this.online = camera.online;
    $(".state", this.card).replaceChildren(badge(camera.online ? "online" : "offline"));
    set(".blank", camera.online ? "Waiting for a picture…" : capital(camera.fault ?? "no picture"));
    const { strictness, min_face_size } = camera.model;
    set(".settings", `${modelName(camera.model)} · ${strictness} · faces from ${min_face_size} px${camera.zone ? " · in the zone" : ""}`);
    // With the even-odd rule, the frame and the zone together shade only what is outside the zone.
    $(".zone path", this.card).setAttribute("d", camera.zone ? `M-1,-1 2,-1 2,2 -1,2Z M${camera.zone.join(" ")}Z` : "");
    if (this.last) {
      set(".rate", Math.max(Math.round((1000 * (camera.judged - this.last.judged)) / (now - this.last.now)), 0));
    }
    this.last = { now, judged: camera.judged };
    set(".age", camera.online ? `${Math.round(1000 * camera.frame_age)} ms` : "–");
    set(".dropped", percent(camera.dropped / Math.max(camera.received, 1)));
    set(".unfamiliar", percent(camera.unfamiliar_share));
  }
}

function eventRow({ event, verdict, camera, track, reason, time }) {
  const cause = event === "alert" && reason === "unfamiliar" ? "unfamiliar faces" : reason && words(reason);
  const detail = [track && `#${track}`, cause].filter(Boolean).join(" · ");
  const when = make("time", "", new Date(1000 * time).toLocaleTimeString());
  return make("li", "", badge(verdict ?? event), make("span", "what", camera, make("small", "", detail)), when);
}

let shownHistory;

export function showCameras({ cameras, history }) {
  const names = new Set(cameras.map((camera) => camera.name));
  for (const [name, tile] of tiles) {
    if (names.has(name)) continue;
    onScreen.unobserve(tile.card);
    tile.card.remove();
    tiles.delete(name);
  }
  for (const camera of cameras) {
    if (!tiles.has(camera.name)) tiles.set(camera.name, new Tile(camera.name));
    tiles.get(camera.name).update(camera);
  }
  const online = cameras.filter((camera) => camera.online).length;
  $("#online").textContent = cameras.length ? `${online} of ${cameras.length} online` : "";
  $("#no-cameras").hidden = cameras.length > 0;
  if (shownHistory !== JSON.stringify(history)) $("#events").replaceChildren(...history.map(eventRow));
  shownHistory = JSON.stringify(history);
}

export function loseCameras() {
  for (const tile of tiles.values()) {
    tile.online = false;
    $(".state", tile.card).replaceChildren(badge("offline", "Unknown"));
    $(".blank", tile.card).textContent = "No connection to the server";
  }
  $("#online").textContent = "";
}
