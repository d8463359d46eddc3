// Updates a camera's model from its labels, and shows who is let in before and after.
import { ask } from "./api.js";
import { $, dated, fromTemplate, make, modelName, showPicture } from "./parts.js";

const UNDO_MS = 60000;
const TONES = { updated: "live", unconfirmed: "spoof", refused: "spoof", failed: "spoof" };
const rows = new Map();

function checkRow({ name, is_live, faces, before, after }) {
  const tone = before === after ? "" : after > before === is_live ? "live" : "spoof";
  const sign = { live: " ✓", spoof: " ✕" }[tone] ?? "";
  return make("tr", "", make("th", "", name), make("td", "", `${before} of ${faces}`), make("td", tone, `${after} of ${faces}${sign}`));
}

class Row {
  constructor(name) {
    this.name = name;
    this.element = fromTemplate("#update");
    this.element.ariaLabel = `The model of ${name}`;
    this.part("h3").textContent = name;
    this.part(".start").onclick = () => this.send("updates", {});
    this.part(".confirm").onclick = () => this.send("updates", { confirmed: this.suspects });
    this.part(".undo").onclick = () => {
      const { version, has_previous } = this.update;
      if (confirm(`Give ${name} its ${has_previous ? "earlier update" : "configured model"} again?`)) this.send("updates/undo", { version });
    };
    $("#update-list").append(this.element);
  }

  part(selector) {
    return $(selector, this.element);
  }

  async send(path, body) {
    this.element.focus({ preventScroll: true }); // The button is about to be turned off.
    this.part(".problem").textContent = "";
    await ask(path, { method: "POST", body: { camera: this.name, ...body }, timeoutMs: UNDO_MS }).catch((error) => {
      this.part(".problem").textContent = error.response ? error.message : "The server did not answer, so this may or may not have been done.";
    });
    dispatchEvent(new Event("changed"));
  }

  // Every picture must be on the screen before anyone can confirm it.
  async showSuspects(suspects) {
    const place = make("div", "suspects");
    this.part(".suspects").replaceWith(place);
    this.part(".confirm").hidden = true;
    for (const { track, time, pictures } of suspects) {
      const figure = make("figure", "", make("figcaption", "", `#${track} · ${dated(time)}`));
      for (const number of pictures) {
        const frame = make("span", "", Object.assign(make("img", ""), { alt: `A picture of #${track}` }));
        await showPicture(frame, await (await ask(`reviews/pictures/${number}`)).blob());
        figure.append(frame);
      }
      place.append(figure);
    }
    if (!place.isConnected) return;
    this.suspects = suspects.map(({ id }) => id);
    this.part(".confirm").hidden = !suspects.length;
  }

  show({ model, update }, labels, isBusy) {
    this.update = update;
    const outdated = update.is_outdated ? " Its configured model has changed, so the earlier update is not used." : "";
    this.part(".runs").textContent = `Runs ${modelName(model)} · ${labels} labelled.${outdated}`;
    this.part(".start").disabled = isBusy || !labels;
    this.part(".confirm").disabled = isBusy;
    Object.assign(this.part(".undo"), { hidden: !update.version, disabled: isBusy });
    if (this.shown === JSON.stringify(update.report)) return;
    this.shown = JSON.stringify(update.report);
    const { state, message = "", checks = [], notes = [], suspects = [] } = update.report ?? {};
    Object.assign(this.part(".message"), { textContent: message, className: `message ${TONES[state] ?? ""}` });
    this.part("details").hidden = !checks.length;
    this.part("tbody").replaceChildren(...checks.map(checkRow));
    this.part("ul").replaceChildren(...notes.map((note) => make("li", "", note)));
    this.showSuspects(suspects).catch(() => (this.shown = undefined)); // The next poll tries again.
  }
}

export function showUpdates({ cameras, review }) {
  const labels = new Map(Object.entries(review?.cameras ?? {}));
  const isBusy = cameras.some(({ update }) => update?.report?.state === "running");
  const listed = new Map(cameras.filter(({ update }) => update).map((camera) => [camera.name, camera]));
  for (const [name, row] of rows) {
    if (listed.has(name)) continue;
    row.element.remove();
    rows.delete(name);
  }
  for (const [name, camera] of listed) {
    if (!rows.has(name)) rows.set(name, new Row(name));
    rows.get(name).show(camera, labels.get(name) ?? 0, isBusy);
  }
  $("#no-updates").hidden = rows.size > 0;
}
