// Shows one review entry: its pictures, why it is here, and the labels to choose from.
import { ask } from "./api.js";
import { $, badge, capital, dated, fromTemplate, make, percent, place, showPicture, words } from "./parts.js";

// A key means the same on every server and for ever, so a kind that is added gets none.
const KEYS = new Map([["live", "L"], ["print", "1"], ["replay", "2"], ["mask", "3"], ["spoof", "4"]]);
const LIGHT = "A label cannot mend this: change the light.";
const REASONS = {
  spoof: "The model took this for an attack. Look for a screen, paper or a mask.",
  unfamiliar: "The picture is unlike those that the model has learnt from.",
  ambiguous: "The model could not tell a live person from an attack.",
  out_of_frame: "Part of the face was outside the picture. A label cannot mend this: aim the camera.",
  too_small: "The face was too far away. A label cannot mend this: move the camera closer.",
  too_dark: `The face was too dark to judge. ${LIGHT}`,
  too_bright: `The face was too bright to judge. ${LIGHT}`,
  noisy: `The picture was too grainy to judge. ${LIGHT}`,
  monochrome: `The picture had no colour, as in a camera's night mode. ${LIGHT}`,
  blurred: "The face was not sharp enough. A label cannot mend this: check the lens and its focus.",
  invalid_score: "The model could not score this picture.",
  gathering: "The person left before there was enough to decide on.",
  stale: "The face went out of sight before there was enough to decide on.",
  frozen: "The face did not move at all, as in a photograph or a stuck video.",
};

export const labelName = (label) => (label === "spoof" ? "Other attack" : capital(label));
export const isPlainKey = (event) =>
  !(event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select"));

export class Card {
  isBusy = false; // A request that changes the entry is on its way.
  changes = 0; // This counts those requests, so that an answer from before one can be ignored.
  #loaded = 0;
  #isLoading = false;

  // `actions` has the functions `label`, `name` (for a typed kind) and `remove`.
  constructor(entry, kinds, actions) {
    const element = (this.element = Object.assign(fromTemplate("#entry"), { card: this }));
    Object.assign(this, { entry, actions });
    const title = `${entry.camera} #${entry.track}`;
    const isSpoof = entry.reason === "spoof";
    element.ariaLabel = $("h3", element).textContent = title;
    $(".scene img", element).alt = `The face of ${title}`;
    $("time", element).textContent = dated(entry.time);
    $(".why", element).append(
      isSpoof ? badge("spoof", "Called spoof") : badge("uncertain", capital(words(entry.reason))),
      `Most like: ${entry.nearest ?? "nothing known"} · ${percent(entry.live_probability)} live`,
      make("span", "", REASONS[entry.reason] ?? ""),
    );
    element.onkeydown = (event) => {
      const [label] = [...KEYS].find(([, key]) => key === event.key.toUpperCase()) ?? [];
      // A key that is held down must not label the whole queue.
      if (label && isPlainKey(event) && !$(".controls", element).inert) actions.label(this, label);
    };
    element.onsubmit = (event) => {
      event.preventDefault();
      actions.name(this, $("input", element).value.trim().toLowerCase());
    };
    $(".delete", element).onclick = () => actions.remove(this);
    $(".cover button", element).onclick = () => this.cover("");
    this.offer(kinds);
    this.loadPictures();
  }

  offer(kinds = this.kinds) {
    this.kinds = kinds;
    const buttons = [...new Set([...KEYS.keys(), ...kinds, this.entry.label ?? "live"])].map((label) => {
      const button = make("button", label === "live" ? "primary" : "", labelName(label));
      // The second half of a double click would land on the next face.
      button.onclick = ({ detail }) => detail > 1 || this.actions.label(this, label);
      if (this.entry.label) button.ariaPressed = label === this.entry.label;
      if (KEYS.has(label)) {
        button.ariaKeyShortcuts = KEYS.get(label);
        button.append(Object.assign(make("kbd", "", KEYS.get(label)), { ariaHidden: true }));
      }
      return button;
    });
    this.#keepFocus(".choices");
    $(".choices", this.element).replaceChildren(...buttons);
  }

  #keepFocus(part) {
    if ($(part, this.element).contains(document.activeElement)) this.element.focus({ preventScroll: true });
  }

  // Puts a text in the place of the controls, which turns their keys off too. "" brings them back.
  cover(text, mayChange = false) {
    this.#keepFocus(".decide");
    $(".controls", this.element).inert = Boolean(text);
    $(".cover", this.element).hidden = !text;
    $(".cover p", this.element).textContent = text;
    $(".cover button", this.element).hidden = !mayChange;
  }

  // Shows what someone else has done. The label is undefined if the entry was deleted.
  showChange(label) {
    this.entry.label = label;
    if (label !== undefined) {
      this.offer();
      return this.cover(label ? `Someone else marked this as ${label}.` : "Someone else put this back in the queue.", true);
    }
    this.isGone = true;
    this.#keepFocus(".thumbs");
    $(".thumbs", this.element).replaceChildren();
    $(".screen", this.element).replaceChildren(make("p", "blank", "The pictures are gone."));
    this.cover("This entry was deleted, or has expired.");
  }

  // Loads the pictures that are still missing. It is called again until there are none.
  async loadPictures() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      for (; this.#loaded < this.entry.pictures.length && !this.isGone; this.#loaded++) await this.#addPicture(this.#loaded);
    } catch {
      if (!this.isGone) $(".blank", this.element).textContent = "The picture did not load. Trying again…";
    }
    this.#isLoading = false;
  }

  async #addPicture(index) {
    const response = await ask(`reviews/pictures/${this.entry.pictures[index]}`);
    const [blob, box] = [await response.blob(), response.headers.get("X-Box").split(",").map(Number)];
    const [scene, thumbs] = [$(".scene", this.element), $(".thumbs", this.element)];
    const show = async () => place($(".box", scene), box, await showPicture(scene, blob));
    const thumb = make("button", "", make("img", ""));
    Object.assign(thumb, { ariaLabel: `Picture ${index + 1}`, ariaPressed: !index });
    thumb.onclick = () => {
      for (const other of thumbs.children) other.ariaPressed = other === thumb;
      show().catch(() => {}); // A quick second click interrupts the first.
    };
    await showPicture(thumb, blob);
    if (!index) await show();
    if (!this.isGone) thumbs.append(thumb);
  }
}
