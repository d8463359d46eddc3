// Shows the review queue. The list never moves by itself, or a click could land on the wrong face.
import { ask, pause } from "./api.js";
import { Card, isPlainKey, labelName } from "./entry.js";
import { $ } from "./parts.js";

const PAGE = 12;
const FEW = 4; // With fewer entries left than this, the next page is fetched.
const MAX_IDS = 500;
const SAVE_MS = 30000; // The store itself waits for up to 20 s for its lock.
const RETRY_MS = 1000;
const EMPTY = {
  waiting: ["Nothing to review", "Faces that the model is unsure of appear here."],
  spoofs: ["No spoofs to review", "Faces that the model called an attack appear here, in case it was wrong."],
  labelled: ["Nothing is labelled here", "Entries appear here once they have a label."],
};
const list = $("#entries");
const cards = () => [...list.children].map((element) => element.card);
let kinds = []; // These are the kinds of attack that can be chosen as a label.
let view = "waiting";
let newest = 0;
let oldest;
let loads = 0;
let isLoaded = false;
let undoable; // This is the entry that Undo would change, with the label that this tab gave it.

function tell(message, undo) {
  undoable = undo;
  $("#toast span").textContent = message;
  $("#toast button").hidden = !undo;
  clearTimeout(tell.timer);
  if (message && !undo) tell.timer = setTimeout(() => tell(""), 12000);
}

const attempt = (work) => work.catch((error) => tell(`That failed. ${error.message}`));

// A request that got no answer may have been carried out, so it is repeated until the server says.
async function insist(path, options, onSilence) {
  for (;;) {
    try {
      return await ask(path, { ...options, timeoutMs: SAVE_MS });
    } catch (error) {
      if (error.isRefusal || error.response?.status < 502) throw error;
      onSilence();
      await pause(RETRY_MS);
    }
  }
}

const storedLabel = (response) => decodeURIComponent(response.headers.get("X-Label")) || null;

// Changes a label only if it is still the one that this tab knows, and returns the stored one.
async function put(entry, label, onSilence) {
  let isRepeat = false;
  const options = { method: "PUT", body: { label, expected: entry.label } };
  try {
    return storedLabel(await insist(`reviews/${entry.id}/label`, options, () => ((isRepeat = true), onSilence())));
  } catch (error) {
    if (isRepeat && error.response?.status === 409 && storedLabel(error.response) === label) return label;
    throw error;
  }
}

// Runs one change of an entry. Its controls are off meanwhile, so a second key cannot relabel it.
async function change(card, work) {
  if (card.isBusy) return;
  card.isBusy = true;
  tell("");
  card.cover("Saving…");
  try {
    await work(() => card.cover("The server has not answered yet. Trying again…"));
    card.cover("");
  } catch (error) {
    card.cover("");
    if (error.response?.status === 409) card.showChange(storedLabel(error.response));
    if (error.response?.status === 404) card.showChange(undefined);
    tell(`Not saved. ${error.message}`);
  }
  card.changes++;
  card.isBusy = false;
}

function dismiss({ element }) {
  const hadFocus = element.contains(document.activeElement);
  const next = element.nextElementSibling;
  const fetchesMore = !$("#older").hidden && (!next || list.children.length <= FEW);
  // The focus waits on the heading for a page that is on its way, and `load` takes it from there.
  if (hadFocus) (next ?? (fetchesMore ? null : element.previousElementSibling) ?? $("#review-title")).focus({ preventScroll: !next });
  element.remove();
  if (fetchesMore) load(oldest).catch(() => {}); // The button for older entries stays.
}

const actions = {
  label: (card, word) =>
    change(card, async (onSilence) => {
      const { entry } = card;
      const before = entry.label;
      const label = (entry.label = await put(entry, word, onSilence));
      if (label !== "live" && !kinds.includes(label)) {
        kinds = [...kinds, label];
        for (const other of cards()) other.offer(kinds);
      }
      if (view === "labelled") card.offer();
      else dismiss(card);
      tell(`Marked as ${label}.`, { entry: { ...entry }, before });
    }),
  name(card, word) {
    if (word === "live") tell("“Live” is not a kind of attack. For a live person, choose Live.");
    else actions.label(card, word);
  },
  remove: (card) =>
    confirm("Delete this entry and its pictures for good?") &&
    change(card, async (onSilence) => {
      await insist(`reviews/${card.entry.id}`, { method: "DELETE" }, onSilence).catch((error) => {
        if (error.response?.status !== 404) throw error;
      });
      dismiss(card);
      tell("Deleted.");
    }),
};

async function undo() {
  if (!undoable) return;
  const { entry, before } = undoable;
  tell("Undoing…");
  try {
    entry.label = await put(entry, before, () => tell("The server has not answered yet. Trying again…"));
  } catch (error) {
    return tell(`Not undone. ${error.message}`);
  }
  const { element } = new Card(entry, kinds, actions);
  cards().find((card) => card.entry.id === entry.id)?.element.remove();
  list.insertBefore(element, cards().find((card) => card.entry.id < entry.id)?.element ?? null);
  newest = Math.max(newest, entry.id);
  $("#no-entries").hidden = true;
  element.focus();
  tell("Undone.");
}

async function fetchEntries(more) {
  const query = { labelled: view === "labelled", spoofs: view === "spoofs", ...more };
  if (query.labelled) Object.assign(query, { label: $("#only-label").value, camera: $("#only-camera").value });
  return (await ask(`reviews?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`)).json();
}

async function load(before) {
  const turn = ++loads;
  const entries = await fetchEntries({ count: PAGE, before });
  if (turn !== loads) return;
  const wantsFocus = document.activeElement.matches("#review-title, #older, #newer");
  if (!before) {
    list.replaceChildren();
    newest = entries[0]?.id ?? 0;
    $("#newer").hidden = true;
  }
  const shown = new Set(cards().map((card) => card.entry.id));
  const added = entries.filter(({ id }) => !shown.has(id)).map((entry) => new Card(entry, kinds, actions).element);
  list.append(...added);
  if (wantsFocus) (added[0] ?? list.lastElementChild)?.focus();
  [oldest, isLoaded] = [entries.at(-1)?.id, true];
  $("#older").hidden = entries.length < PAGE;
  explainEmpty(...EMPTY[view]);
}

// The old list goes at once. If the new one cannot be fetched, the old must not pass for it.
function startOver() {
  list.replaceChildren();
  isLoaded = false;
  $("#older").hidden = $("#newer").hidden = true;
  $("#narrow").hidden = view !== "labelled";
  tell("");
  explainEmpty("Loading…", "");
  load().catch(() => isLoaded || explainEmpty("The entries did not load", "Trying again…"));
}

// Finds out what others have done to the entries that this tab shows.
async function catchUp() {
  const all = cards().filter((card) => !card.isGone);
  while (all.length) {
    const some = new Map(all.splice(0, MAX_IDS).map((card) => [card, card.changes]));
    const labels = await (await ask(`reviews/labels?ids=${[...some.keys()].map((card) => card.entry.id)}`)).json();
    for (const [card, changes] of some) {
      if (card.isBusy || card.changes !== changes) continue;
      if (labels[card.entry.id] !== card.entry.label) card.showChange(labels[card.entry.id]);
      card.loadPictures();
    }
  }
}

function explainEmpty(title, text) {
  $("#no-entries strong").textContent = title;
  $("#no-entries span").textContent = text;
  $("#no-entries").hidden = list.children.length > 0;
}

function addOptions(select, values, name) {
  const known = new Set([...select.options].map((option) => option.value));
  select.append(...values.filter((value) => !known.has(value)).map((value) => new Option(name(value), value)));
}

$("#newer").onclick = () => attempt(load());
$("#older").onclick = () => attempt(load(oldest));
$("#toast button").onclick = undo;
$("#narrow").onchange = startOver;
addEventListener("hashchange", () => tell(""));
addEventListener("keydown", (event) => event.key?.toUpperCase() === "U" && isPlainKey(event) && undo());
for (const button of $("#filter").children) {
  button.onclick = () => {
    view = button.value;
    for (const other of $("#filter").children) other.ariaPressed = other === button;
    startOver();
  };
}

export async function showReview({ review, review_fault, model }) {
  Object.assign($("#waiting"), { hidden: !review?.waiting, textContent: review?.waiting });
  $("#filter").hidden = !review;
  if (review_fault) return explainEmpty("The review queue cannot be read", review_fault);
  if (!review) {
    list.replaceChildren();
    return explainEmpty("The review queue is off", "No face is stored. To turn it on, start the server with --review FOLDER.");
  }
  kinds = [...new Set([...model.attacks, ...Object.keys(review.labels)])];
  addOptions($("#only-label"), Object.keys(review.labels), labelName);
  addOptions($("#only-camera"), Object.keys(review.cameras), String);
  const done = Object.values(review.labels).reduce((sum, count) => sum + count, 0);
  $("#retention").textContent = `${review.waiting} waiting, ${review.spoofs} called spoof, ${done} labelled. Kept for ${review.days} days.`;
  await catchUp(); // An erased person's pictures must go from a view that is hidden, too.
  if ($("#review-view").hidden) return;
  if (!list.children.length) return load();
  const turn = loads;
  const [first] = await fetchEntries({ count: 1 });
  if (turn === loads) $("#newer").hidden = !(first?.id > newest);
}
