// Shows the review queue. The list never moves by itself, or a click could land on the wrong face.
import { ask } from "./api.js";
import { $, badge, capital, fromTemplate, make, percent, place, showPicture, words } from "./parts.js";

const PAGE = 12;
const list = $("#entries");
let kinds = []; // These are the kinds of attack that can be chosen as a label.
let labelled = false;
let newest = 0;
let oldest;
let loads = 0;

function tell(message, undo) {
  $("#toast span").textContent = message;
  Object.assign($("#toast button"), { hidden: !undo, onclick: undo });
  clearTimeout(tell.timer);
  tell.timer = setTimeout(() => message && tell(""), 12000);
}

const attempt = (work) => work.catch((error) => tell(`That failed. ${error.message}`));

function dismiss(card) {
  (card.nextElementSibling ?? card.previousElementSibling ?? $("#review-title")).focus();
  card.remove();
}

async function setLabel(entry, card, label) {
  const put = (label) => ask(`reviews/${entry.id}/label`, { method: "PUT", body: { label } });
  await put(label);
  if (labelled) {
    const changed = makeCard({ ...entry, label });
    card.replaceWith(changed);
    changed.focus();
  } else {
    dismiss(card);
  }
  tell(`Marked as ${label}.`, () => attempt(put(entry.label).then(() => load()).then(() => tell("Undone."))));
}

async function remove(entry, card) {
  if (!confirm("Delete this entry and its pictures for good?")) return;
  await ask(`reviews/${entry.id}`, { method: "DELETE" });
  dismiss(card);
  tell("Deleted.");
}

async function addPictures(entry, card) {
  for (const [index, number] of entry.pictures.entries()) {
    const response = await ask(`reviews/pictures/${number}`);
    const [blob, box] = [await response.blob(), response.headers.get("X-Box").split(",").map(Number)];
    const thumb = make("button", "", make("img", ""));
    thumb.ariaLabel = `Picture ${index + 1}`;
    thumb.onclick = async () => {
      place($(".box", card), box, await showPicture($(".scene", card), blob));
      for (const other of thumb.parentNode.children) other.ariaPressed = other === thumb;
    };
    await showPicture(thumb, blob);
    $(".thumbs", card).append(thumb);
    if (!index) await thumb.onclick();
  }
}

function makeCard(entry) {
  const card = fromTemplate("#entry");
  const title = `${entry.camera} #${entry.track}`;
  const nearest = `Nearest class: ${entry.nearest ?? "none"} · ${percent(entry.live_probability)} live`;
  card.ariaLabel = $("h3", card).textContent = title;
  $(".scene img", card).alt = `The face of ${title}`;
  $("time", card).textContent = new Date(1000 * entry.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  $(".why", card).append(badge("uncertain", capital(words(entry.reason))), nearest);

  const keys = new Map();
  for (const [index, label] of [...new Set(["live", ...kinds, entry.label ?? "live"])].entries()) {
    const key = index ? String(index) : "L";
    const button = make("button", index ? "" : "primary", label === "spoof" ? "Other attack" : capital(label));
    // The second half of a double click would land on the next face.
    button.onclick = ({ detail }) => detail > 1 || attempt(setLabel(entry, card, label));
    if (labelled) button.ariaPressed = label === entry.label;
    if (index < 10) {
      const hint = make("kbd", "", key);
      hint.ariaHidden = true;
      button.append(hint);
      keys.set((button.ariaKeyShortcuts = key), button);
    }
    $(".choices", card).append(button);
  }
  card.onkeydown = (event) => {
    // A key that is held down must not label the whole queue.
    const isPlain = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
    if (isPlain && !event.target.matches("input")) keys.get(event.key.toUpperCase())?.click();
  };
  card.onsubmit = (event) => {
    event.preventDefault();
    attempt(setLabel(entry, card, $("input", card).value.trim().toLowerCase()));
  };
  $(".delete", card).onclick = () => attempt(remove(entry, card));
  attempt(addPictures(entry, card));
  return card;
}

const fetchEntries = async (query) => (await ask(`reviews?labelled=${labelled}&${query}`)).json();

async function load(before) {
  const turn = ++loads;
  const entries = await fetchEntries(`count=${PAGE}${before ? `&before=${before}` : ""}`);
  if (turn !== loads) return;
  if (!before) {
    list.replaceChildren();
    newest = entries[0]?.id ?? 0;
    $("#newer").hidden = true;
  }
  list.append(...entries.map(makeCard));
  oldest = entries.at(-1)?.id;
  $("#older").hidden = entries.length < PAGE;
  if (entries.length) $("#no-entries").hidden = true;
}

$("#newer").onclick = () => attempt(load());
$("#older").onclick = () => attempt(load(oldest));
for (const button of $("#filter").children) {
  button.onclick = () => {
    labelled = button.id === "show-labelled";
    for (const other of $("#filter").children) other.ariaPressed = other === button;
    attempt(load());
  };
}

function explainEmpty(title, text) {
  $("#no-entries strong").textContent = title;
  $("#no-entries span").textContent = text;
  $("#no-entries").hidden = list.children.length > 0;
}

export async function showReview({ review, review_fault, model }) {
  Object.assign($("#waiting"), { hidden: !review?.waiting, textContent: review?.waiting });
  $("#filter").hidden = !review;
  if (review_fault) return explainEmpty("The review queue cannot be read", review_fault);
  if (!review) return explainEmpty("The review queue is off", "No face is stored. To turn it on, start the server with --review FOLDER.");
  kinds = [...new Set([...model.attacks, "spoof", ...Object.keys(review.labels)])].filter((kind) => kind !== "live");
  const done = Object.values(review.labels).reduce((sum, count) => sum + count, 0);
  $("#retention").textContent = `${review.waiting} waiting, ${done} labelled. Kept for ${review.days} days.`;
  if ($("#review-view").hidden) return;
  if (!list.children.length) await load();
  else $("#newer").hidden = !((await fetchEntries("count=1"))[0]?.id > newest);
  explainEmpty(labelled ? "Nothing is labelled yet" : "Nothing to review", "Faces that the model is unsure of appear here.");
}
