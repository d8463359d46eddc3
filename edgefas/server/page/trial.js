// Runs "Try it", which judges a photograph, a video or the browser's camera.
import { ask, pause } from "./api.js";
import { $, badge, capital, faceBox, make, percent, showPicture, words } from "./parts.js";
import { nextPicture, openCamera, record } from "./webcam.js";

const FRAME_MS = 100;
const FRESH_MS = 1000; // An answer about a frame that is older than this is no longer shown.
const RECORD_MS = 3000;
const UPLOAD_MS = 65000; // The server allows 30 s to upload and 30 s to decide.
const MAX_BYTES = 32_000_000;
const view = $("#try-view");
const [scene, image, video, levels] = [".scene", "img", "video", "select"].map((part) => $(part, view));
let hints = {};
let serverLevel;
let lastFile;
let expiry;
// Only one thing is tried at a time. Whatever an ended attempt still receives is thrown away.
let attempt = new AbortController();

// Replaces the answer, with its boxes and measurements, so that no part of an older one remains.
function show(parts, boxes = [], measures = {}) {
  clearTimeout(expiry);
  // A screen reader speaks every change, so an answer that is the same is left alone.
  const next = make("div", "", ...parts);
  if (!next.isEqualNode(make("div", "", ...$("#answer").cloneNode(true).childNodes))) {
    $("#answer").replaceChildren(...next.childNodes);
  }
  $(".boxes", view).replaceChildren(...boxes);
  const row = ([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value));
  $("#measures").replaceChildren(...Object.entries(measures).map(row));
}

const say = (title, detail = "") => show([make("strong", "", title), make("p", "", detail)]);

function sayFault(error) {
  const isSilence = error instanceof TypeError || error.name === "TimeoutError";
  say("No verdict", isSilence ? "The server did not answer." : error.message);
}

function verdictParts({ verdict, reason, hint }, subject) {
  const advice = hint ? [make("strong", "", hints[hint] ?? capital(words(hint)))] : [];
  return [badge(verdict), ...advice, make("p", "", reason ? `${capital(words(reason))}. ${subject}` : subject)];
}

function showFaces(faces, size, subject, isMirrored = false) {
  if (!faces.length) return say("No face", "Show a whole face, upright and in good light.");
  const box = ({ verdict, box: [x, y, w, h] }) => faceBox({ verdict, box: [isMirrored ? size[0] - x - w : x, y, w, h] }, size);
  const [{ live_probability, nearest, quality }] = faces;
  const about = faces.length > 1 ? `For the largest of ${faces.length} faces ${subject}` : `For the face ${subject}`;
  show(verdictParts(faces[0], about), size ? faces.map(box) : [], {
    "Probability of live": percent(live_probability),
    "Nearest class": nearest ?? "none",
    "Face size": `${Math.round(quality.size)} px`,
    Brightness: `${Math.round(quality.brightness)} of 255`,
    Sharpness: quality.sharpness.toFixed(2),
  });
}

async function judge(route, body, signal, timeoutMs = UPLOAD_MS) {
  const query = serverLevel ? `?strictness=${levels.value}` : "";
  const answer = await (await ask(route + query, { method: "POST", body, signal, timeoutMs })).json();
  signal.throwIfAborted();
  return answer;
}

function offerCamera(isOn) {
  const hadFocus = document.activeElement.matches("#use-camera, #record, #stop-camera");
  $("#use-camera").hidden = isOn;
  $("#stop-camera").hidden = !isOn;
  Object.assign($("#record"), { hidden: !(isOn && window.MediaRecorder), disabled: true });
  if (hadFocus) $(isOn ? "#stop-camera" : "#use-camera").focus();
}

// Ends the present attempt: the camera is released, and the picture and the answer are forgotten.
export function leaveTrial() {
  attempt.abort();
  attempt = new AbortController();
  lastFile = undefined;
  URL.revokeObjectURL(video.src);
  for (const element of [image, video]) element.removeAttribute("src");
  Object.assign(video, { srcObject: null, className: "", hidden: true });
  scene.hidden = image.hidden = true;
  $(".blank", view).textContent = "Drop a photograph or a short video here, or use the camera.";
  offerCamera(false);
  say("Is it a live face?", "Try yourself, and then a photograph of yourself on a phone.");
}

async function start(work) {
  leaveTrial();
  const { signal } = attempt;
  try {
    await work(signal);
  } catch (error) {
    if (!signal.aborted) sayFault(error);
  }
}

function play(source) {
  Object.assign(video, source, { hidden: false });
  video.play().catch(() => {}); // The server reads some formats that the browser cannot play.
}

const tryFile = (file) =>
  start(async (signal) => {
    if (file.size > MAX_BYTES) throw new Error(`The file is past the limit of ${MAX_BYTES / 1e6} MB.`);
    lastFile = file;
    say("Judging…");
    $(".blank", view).textContent = "This browser shows no preview of the file.";
    if (file.type.startsWith("video/")) {
      play({ src: URL.createObjectURL(file) });
      const decision = await judge("verify", file, signal);
      const measures = { "Decided after": `${decision.seconds.toFixed(1)} s`, "Frames judged": decision.frames };
      return show(verdictParts(decision, "For the person in this recording."), [], measures);
    }
    image.hidden = false;
    const size = await showPicture(scene, file).catch(() => null);
    showFaces((await judge("predict", file, signal)).faces, size, "in this photograph.");
  });

async function follow(signal, isMirrored) {
  const sayStale = () => say("No current verdict", "The camera or the server is too slow.");
  while (!signal.aborted) {
    const next = pause(FRAME_MS);
    try {
      const { size, takenAt, ...body } = await nextPicture(video);
      signal.throwIfAborted();
      const { faces } = await judge("predict", body, signal, 5 * FRESH_MS);
      const left = takenAt + FRESH_MS - performance.now();
      if (left > 0) {
        showFaces(faces, size, "in this one frame.", isMirrored);
        expiry = setTimeout(sayStale, left);
      } else {
        sayStale();
      }
    } catch (error) {
      if (signal.aborted) return;
      sayFault(error);
      await pause(FRESH_MS);
    }
    await next;
  }
}

const tryCamera = () =>
  start(async (signal) => {
    say("Starting the camera…", "The browser may ask for your permission.");
    const stream = await openCamera(signal);
    const [track] = stream.getVideoTracks();
    track.onended = () => start(() => Promise.reject(new Error("The camera was disconnected.")));
    // People expect a mirror from a camera that faces them. The server gets the true picture.
    const isMirrored = track.getSettings().facingMode !== "environment";
    play({ srcObject: stream, className: isMirrored ? "mirrored" : "" });
    offerCamera(true);
    const following = new AbortController();
    signal.addEventListener("abort", () => following.abort());
    follow(following.signal, isMirrored);
    $("#record").disabled = false;
    await new Promise((wake) => ($("#record").onclick = wake));
    following.abort();
    $("#record").disabled = true;
    say("Recording…", "Look at the camera, and move your head a little.");
    const recording = await record(stream, RECORD_MS);
    signal.throwIfAborted();
    tryFile(recording);
  });

export function setUpTrial({ model, hints: sentences }) {
  hints = sentences;
  if (serverLevel === model.strictness) return;
  levels.value = serverLevel = model.strictness;
  // The options run from lenient to strict, and the server refuses a level below its own.
  for (const option of levels.options) option.disabled = option.index < levels.selectedIndex;
}

function takeFile(event, [file]) {
  if (view.hidden) return;
  event.preventDefault(); // Otherwise the browser would leave the page, to show what was dropped.
  if (file) tryFile(file);
}

video.onresize = () => {
  if (video.hidden || !video.videoWidth) return;
  scene.style.setProperty("--shape", video.videoWidth / video.videoHeight);
  scene.hidden = false;
};
levels.onchange = () => lastFile && tryFile(lastFile);
$("#use-camera").onclick = tryCamera;
$("#stop-camera").onclick = leaveTrial;
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = (event) => {
  takeFile(event, event.target.files);
  event.target.value = "";
};
addEventListener("paste", (event) => event.clipboardData.files.length && takeFile(event, event.clipboardData.files));
addEventListener("drop", (event) => takeFile(event, event.dataTransfer.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    $(".stage", view).classList.toggle("dropping", name === "dragover");
    if (!view.hidden) event.preventDefault();
  });
}
addEventListener("pagehide", leaveTrial);
document.addEventListener("visibilitychange", () => document.hidden && !lastFile && leaveTrial());
leaveTrial();
