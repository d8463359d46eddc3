// Shows one camera. Whatever it shows is either current, or is marked with its age.
import { ask, pause } from "./api.js";
import { $, badge, capital, faceBox, fromTemplate, modelName, percent, showPicture, span, words } from "./parts.js";

const FRAME_MS = 80;
const FRESH_MS = 1500; // An answer that is older than this must not pass for the present.
const PICTURE_MS = 15000;
const UNCHANGED_MS = 10000; // Even an empty room differs from one key frame to the next.
const SIDES = [240, 480, 960];
const [QUICK_MS, SLOW_MS] = [80, 400]; // These times for a download choose the next one's size.
// A browser opens six connections to a server, and the status must always find one that is free.
const MAX_DOWNLOADS = 4;
const waiting = [];
let downloads = 0;

async function inTurn(work) {
  if (downloads < MAX_DOWNLOADS) downloads++;
  else await new Promise((wake) => waiting.push(wake));
  try {
    return await work();
  } finally {
    if (waiting.length) waiting.shift()();
    else downloads--;
  }
}

const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.isOnScreen = isIntersecting;
});

// An answer's age counts from the request, since nobody knows which way took the time.
const answer = (content, askedAt) => ({ ...content, askedAt, tookMs: performance.now() - askedAt });
const ageMs = ({ askedAt, silence }) => performance.now() - askedAt + 1000 * silence;
// An answer that will be too old before the next one comes is marked at once, or it would blink.
const isLate = ({ askedAt, tookMs }) => Math.max(performance.now() - askedAt, 2 * tookMs) > FRESH_MS;
const hasPictures = (state) => state === "online" || state === "stalled";

export class Tile {
  #camera; // This is the camera's part of the last status, or nothing while the server is lost.
  #sight; // This is the newest word on its state and its tracks, from the status or a picture.
  #picture; // This describes the picture that is on the screen.
  #level = 0; // The first picture is a small one, so that it comes soon on any link.
  #drawn;

  constructor(name) {
    this.name = name;
    this.card = fromTemplate("#camera");
    $("h3", this.card).textContent = name;
    $("img", this.card).alt = `The view from ${name}`;
    $("#camera-list").append(this.card);
    onScreen.observe(this.card);
    this.#follow();
  }

  remove() {
    onScreen.unobserve(this.card);
    this.card.remove();
  }

  #set(part, text) {
    const element = $(part, this.card);
    if (element.textContent !== text) element.textContent = text;
  }

  get #wantsPictures() {
    return hasPictures(this.#sight?.state) && this.card.isOnScreen && !document.hidden;
  }

  async #follow() {
    while (this.card.isConnected) {
      const next = pause(this.#sight?.state === "stalled" ? 500 : FRAME_MS);
      if (this.#wantsPictures) await inTurn(() => this.#fetchPicture()).catch(() => pause(500));
      await next;
    }
  }

  async #fetchPicture() {
    const [askedAt, level] = [performance.now(), this.#level];
    const query = new URLSearchParams({ camera: this.name, side: SIDES[level] });
    this.#level = 0; // If this download fails, the smallest picture has the best chance.
    const response = await ask(`picture?${query}`, { timeoutMs: PICTURE_MS });
    const [scene, beganAt] = [JSON.parse(response.headers.get("X-Scene")), performance.now()];
    if (this.#camera) this.#hear(answer(scene, askedAt));
    const blob = await response.blob();
    const downloadMs = performance.now() - beganAt;
    const hasRoom = downloadMs < QUICK_MS && !isLate(answer({}, askedAt));
    this.#level = Math.min(Math.max(level + hasRoom - (downloadMs > SLOW_MS), 0), SIDES.length - 1);
    if (!this.#wantsPictures) return;
    await showPicture($(".scene", this.card), blob);
    const changedAt = this.#picture?.checksum === scene.checksum ? this.#picture.changedAt : askedAt;
    this.#picture = answer({ ...scene, changedAt }, askedAt);
    $(".boxes", this.card).replaceChildren(...scene.tracks.map((track) => faceBox(track, scene.size)));
    this.draw();
  }

  #hear(sight) {
    if (!(this.#sight?.askedAt > sight.askedAt)) this.#sight = sight;
  }

  // Says why the picture on the screen may not be the present, or gives "" if it is.
  #doubt() {
    const [sight, picture] = [this.#sight, this.#picture];
    if (sight.state === "stalled") return `No new picture for ${span(ageMs(sight))}`;
    if (picture.state !== "online" || isLate(picture)) return `This picture is ${span(ageMs(picture))} old`;
    const unchangedMs = picture.askedAt - picture.changedAt;
    return unchangedMs > UNCHANGED_MS ? `The picture has not changed for ${span(unchangedMs)}` : "";
  }

  // Brings the ages up to date. It is also called between answers, since silence is news too.
  draw() {
    if (!this.#wantsPictures) this.#picture = undefined;
    const state = this.#sight?.state ?? "unknown";
    const doubt = this.#picture ? this.#doubt() : "";
    Object.assign($(".scene", this.card), { hidden: !this.#picture, className: doubt ? "scene old" : "scene" });
    $(".boxes", this.card).hidden = state !== "online" || !this.#picture || isLate(this.#picture);
    this.#set(".stamp", doubt);
    const blank = { unknown: "No connection to the server", connecting: "Connecting…", finished: "The file has been played to its end" };
    this.#set(".blank", hasPictures(state) ? "Waiting for a picture…" : (blank[state] ?? capital(this.#camera.fault ?? "no picture")));
    this.#set(".age", state === "online" && !isLate(this.#sight) ? `${Math.round(1000 * this.#camera.frame_age)} ms` : "–");
    this.#drawPeople(state);
  }

  #drawPeople(state) {
    const tracks = state === "online" ? this.#sight.tracks : [];
    const past = state === "online" && isLate(this.#sight) ? `${span(ageMs(this.#sight))} ago:` : "";
    // A "live" from the past loses its sign and its colour. An attack still deserves both.
    const people = tracks.map(({ track, verdict, reason }) => [past && verdict === "live" ? "past" : verdict, `#${track} ${words(reason ?? verdict)}`]);
    const drawn = JSON.stringify([state, past, people]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const empty = { online: "Nobody in view", finished: "", connecting: "" }[state] ?? "Nobody is being checked";
    const parts = people.length ? people.map((person) => badge(...person)) : [state === "unknown" ? "" : empty];
    $(".people", this.card).replaceChildren(past && `${past} `, ...parts);
    $(".state", this.card).replaceChildren(past ? badge("stalled", "Slow link") : badge(state));
    this.card.classList.toggle("attacked", tracks.some(({ verdict }) => verdict === "spoof"));
  }

  // `camera` is from a status that was asked for at `askedAt`.
  update(camera, askedAt) {
    const last = this.#camera;
    this.#hear((this.#camera = answer(camera, askedAt)));
    const { strictness, min_face_size } = camera.model;
    this.#set(".settings", `${modelName(camera.model)} · ${strictness} · faces from ${min_face_size} px${camera.zone ? " · in the zone" : ""}`);
    // With the even-odd rule, the frame and the zone together shade only what is outside the zone.
    $(".zone path", this.card).setAttribute("d", camera.zone ? `M-1,-1 2,-1 2,2 -1,2Z M${camera.zone.join(" ")}Z` : "");
    const rate = last && (1000 * (camera.judged - last.judged)) / (askedAt - last.askedAt);
    this.#set(".rate", last ? `${Math.max(Math.round(rate), 0)}` : "–");
    this.#set(".dropped", percent(camera.dropped / Math.max(camera.received, 1)));
    this.#set(".unfamiliar", percent(camera.unfamiliar_share));
    this.draw();
  }

  lose() {
    this.#camera = this.#sight = undefined;
    for (const part of [".rate", ".dropped", ".unfamiliar"]) this.#set(part, "–");
    this.draw();
  }
}
