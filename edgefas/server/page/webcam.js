// Opens the browser's camera, takes pictures from it and records it.
import { pause } from "./api.js";

const MAX_SIDE = 1280;
const BITS_PER_SECOND = 5_000_000; // Strong compression would look like a blurred face.
const FAULTS = {
  NotAllowedError: "The browser may not use the camera. Allow it in the address bar, and try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera does not start. Another program may be using it.",
};

// Returns the camera's stream. The camera is released when the signal is aborted.
export async function openCamera(signal) {
  if (!navigator.mediaDevices) throw new Error("Browsers give the camera only to https:// pages and to localhost.");
  const video = { facingMode: "user", width: { ideal: 1280 }, height: { ideal: 720 } };
  const stream = await navigator.mediaDevices.getUserMedia({ video }).catch((error) => {
    throw new Error(FAULTS[error.name] ?? `The camera does not start. ${error.message}`);
  });
  const release = () => stream.getTracks().forEach((track) => track.stop());
  signal.addEventListener("abort", release);
  if (signal.aborted) release(); // The person left while the browser was asking for permission.
  signal.throwIfAborted();
  return stream;
}

// Waits for a new frame, so that a camera that has frozen does not have its last one judged again.
export async function nextPicture(video) {
  await new Promise((wake) => (video.requestVideoFrameCallback?.bind(video) ?? requestAnimationFrame)(wake));
  const scale = Math.min(MAX_SIDE / Math.max(video.videoWidth, video.videoHeight), 1);
  const [width, height] = [video.videoWidth, video.videoHeight].map((side) => Math.round(scale * side));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const takenAt = performance.now();
  canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, width, height);
  // `toBlob` would wait until the browser is idle, which can take a second on a slow device.
  return { image: canvas.toDataURL("image/jpeg", 0.92), size: [width, height], takenAt };
}

// Returns a recording, in whichever format this browser writes.
export async function record(stream, milliseconds) {
  const recorder = new MediaRecorder(stream, { videoBitsPerSecond: BITS_PER_SECOND });
  const recording = new Promise((done, fail) => {
    recorder.ondataavailable = ({ data }) => done(data);
    recorder.onerror = () => fail(new Error("The browser could not record the camera."));
  });
  recorder.start();
  await Promise.race([recording, pause(milliseconds)]);
  if (recorder.state !== "inactive") recorder.stop();
  return recording;
}
